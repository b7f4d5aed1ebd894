{{/* A size of Tarry's or a quantity of Kubernetes' in whole MiB, or nothing if it is neither. */}}
{{- define "tarry.mebibytes" -}}
{{- $text := toString . | lower | nospace | trimSuffix "b" -}}
{{- $unit := regexFind "[a-z]*$" $text -}}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 -}}
{{- with mulf (trimSuffix $unit $text | float64) (get $units $unit | default 0) }}{{ divf . 1048576 | ceil | int64 }}{{ end -}}
{{- end }}

{{/*
tarry run lets its heap grow to 128 MiB plus 1.25 times memory_budget. The default limit leaves 304 MiB
more, for bursts of HTTP bodies and for Badger's mapped files.
*/}}
{{- define "tarry.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) -}}
{{- $limits := $resources.limits | default dict -}}
{{- $budget := include "tarry.mebibytes" (.Values.config.memory_budget | default "64MiB") | int64 -}}
{{- $heap := add 128 $budget (div $budget 4) -}}
{{- if $limits.memory -}}
  {{- if le (include "tarry.mebibytes" $limits.memory | int64) $heap -}}
    {{- fail (printf "resources.limits.memory must be over the %dMi that Tarry's heap may take with this config.memory_budget; raise it, or leave it to the chart" $heap) -}}
  {{- end -}}
{{- else if $budget -}}
  {{- $requested := include "tarry.mebibytes" ($resources.requests).memory | int64 -}}
  {{- $_ := set $limits "memory" (printf "%dMi" (max $requested (add $heap 304))) -}}
{{- else -}}
  {{- fail "the memory limit cannot be worked out from config.memory_budget; write that like 256MiB, or set resources.limits.memory" -}}
{{- end -}}
{{ set $resources "limits" $limits | toYaml }}
{{- end }}
