{{/* Tarry's file. As JSON, which is YAML, every text is quoted and no whole number has an exponent. */}}
{{- define "tarry.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- if not ($config.kafka).brokers -}}
{{- fail "config.kafka.brokers is required: the addresses of your Kafka cluster, as in --set config.kafka.brokers=kafka:9092" -}}
{{- end -}}
{{- $http := $config.http | default dict -}}
{{- include "tarry.fix" (list $config "" "data_dir" "/data" "persistence sets the disk") -}}
{{- include "tarry.fix" (list $http "http." "listen" "0.0.0.0:8642" "service.port sets the port") -}}
{{- include "tarry.fix" (list $http "http." "token" "${TARRY_TOKEN}" "token.existingSecret names a Secret with your own token") -}}
{{- $_ := set $config "http" $http -}}
{{- $_ = set $config "name" (include "tarry.deployment" .) -}}
{{- include "tarry.refuseSecrets" $config -}}
{{ toPrettyJson $config }}
{{- end }}

{{/* Sets a key on which the pod depends. */}}
{{- define "tarry.fix" -}}
{{- $section := index . 0 }}{{ $key := index . 2 }}{{ $value := index . 3 -}}
{{- if ne (get $section $key | default $value) $value -}}
{{- fail (printf "config.%s%s is always %s, so remove it; %s" (index . 1) $key $value (index . 4)) -}}
{{- end -}}
{{- $_ := set $section $key $value -}}
{{- end }}

{{- define "tarry.refuseSecrets" -}}
{{- $secrets := dict "http.read_token" .http.read_token -}}
{{- $clusters := dict "kafka" .kafka -}}
{{- range $name, $cluster := .clusters }}{{ $_ := set $clusters (print "clusters." $name) $cluster }}{{ end -}}
{{- $urls := dict -}}
{{- range $path, $cluster := $clusters -}}
  {{- $sasl := ($cluster | default dict).sasl | default dict -}}
  {{- range list "password" "token" "client_secret" }}{{ $_ := set $secrets (print $path ".sasl." .) (get $sasl .) }}{{ end -}}
  {{- $_ := set $urls (print $path ".sasl.token_url") $sasl.token_url -}}
{{- end -}}
{{- range $i, $queue := .queues }}{{ $_ := set $urls (printf "queues[%d].push.url" $i) (($queue | default dict).push).url }}{{ end -}}
{{- range $path, $url := $urls -}}
  {{- range $i, $login := regexFindAll `://[^/:@"]*:[^/@"]+@` (toJson $url) -1 -}}
    {{- $_ := set $secrets (printf "%s (the password of URL %d)" $path (add1 $i)) (regexReplaceAll `^://[^:]*:(.*)@$` $login "${1}") -}}
  {{- end -}}
{{- end -}}
{{- range $path, $text := $secrets -}}
  {{- if and $text (not (regexMatch `^\$\{[A-Za-z_]\w*(:-)?\}$` $text)) -}}
    {{- fail (printf "config.%s would be readable in a ConfigMap; write ${NAME} there, and give NAME from a Secret with env or envFrom" $path) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "tarry.scheme" -}}
{{ if ((.Values.config.http).tls).cert_file }}https{{ else }}http{{ end }}
{{- end }}
