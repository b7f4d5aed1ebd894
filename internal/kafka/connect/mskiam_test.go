package connect

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/config"
)

// withoutAWS hides this machine's AWS settings, so that the SDK asks no metadata or container address. It returns a
// function that writes the shared credentials file.
func withoutAWS(t *testing.T) (write func(string)) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "") // which restores it afterwards
			must(t, os.Unsetenv(name))
		}
	}
	dir := t.TempDir()
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "config"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(dir, "credentials"))
	return func(text string) { must(t, os.WriteFile(filepath.Join(dir, "credentials"), []byte(text), 0o600)) }
}

// signedBy reports whether a login is for the access key GOOD in eu-west-1, with the session token.
func signedBy(login []byte, token string) bool {
	var fields map[string]string
	return json.Unmarshal(login, &fields) == nil && !strings.Contains(string(login), secret) &&
		fields["action"] == "kafka-cluster:Connect" && fields["x-amz-signature"] != "" && fields["x-amz-security-token"] == token &&
		strings.HasPrefix(fields["x-amz-credential"], "GOOD/") && strings.Contains(fields["x-amz-credential"], "/eu-west-1/")
}

// iamBroker adds the mechanism that kfake lacks.
func iamBroker(t *testing.T, token string) config.Kafka {
	t.Helper()
	c, k := broker(t)
	c.ControlKey(kmsg.SASLHandshake.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		return req.ResponseKind(), nil, req.(*kmsg.SASLHandshakeRequest).Mechanism == "AWS_MSK_IAM"
	})
	c.ControlKey(kmsg.SASLAuthenticate.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		resp := &kmsg.SASLAuthenticateResponse{Version: req.GetVersion(), SASLAuthBytes: []byte(`{"version": "2020_10_22"}`)}
		if !signedBy(req.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes, token) {
			resp.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return resp, nil, true
	})
	k.SASL = config.SASL{Mechanism: "aws_msk_iam"}
	return k
}

func TestIAMFromTheEnvironment(t *testing.T) {
	withoutAWS(t)
	k := iamBroker(t, "session")
	wantFault(t, Check(t.Context(), k), false, "found no AWS credentials")
	t.Setenv("AWS_ACCESS_KEY_ID", "GOOD")
	t.Setenv("AWS_SECRET_ACCESS_KEY", secret)
	t.Setenv("AWS_SESSION_TOKEN", "session")
	wantFault(t, Check(t.Context(), k), true, "set AWS_REGION")
	t.Setenv("AWS_REGION", "eu-west-1")
	must(t, Check(t.Context(), k))
	t.Setenv("AWS_ACCESS_KEY_ID", "OTHER")
	wantFault(t, Check(t.Context(), k), true, "kafka-cluster:Connect")
}

func TestIAMFollowsAProfileWhoseKeysAreRotated(t *testing.T) {
	write := withoutAWS(t)
	t.Setenv("AWS_REGION", "eu-west-1")
	k := iamBroker(t, "")
	k.SASL.Profile = "far"
	wantFault(t, Check(t.Context(), k), false, "far")

	opts, err := Options(k)
	must(t, err)
	write("[far]\naws_access_key_id = OLD\naws_secret_access_key = " + secret)
	wantFault(t, Explain(k, ping(t.Context(), opts)), true, "refused the AWS credentials")
	write("[far]\naws_access_key_id = GOOD\naws_secret_access_key = " + secret)
	must(t, ping(t.Context(), opts))

	write("[far]\ncredential_process = echo " + secret)
	wantFault(t, Check(t.Context(), k), false, "credential_process")
}

func TestIAMKeepsCredentialsUntilShortlyBeforeTheyExpire(t *testing.T) {
	write := withoutAWS(t)
	t.Setenv("AWS_REGION", "eu-west-1")
	issued := filepath.Join(t.TempDir(), "issued.json")
	write("[default]\ncredential_process = cat " + issued)
	m := new(mskIAM)
	for _, step := range []struct {
		issue string
		life  time.Duration
		want  string
	}{{"first", renewBefore / 2, "first"}, {"second", time.Hour, "second"}, {"third", time.Hour, "second"}} {
		must(t, os.WriteFile(issued, fmt.Appendf(nil, `{"Version": 1, "AccessKeyId": "GOOD", "SecretAccessKey": %q, "SessionToken": %q, "Expiration": %q}`,
			secret, step.issue, time.Now().Add(step.life).Format(time.RFC3339)), 0o600))
		_, login, err := m.Authenticate(t.Context(), "127.0.0.1:9098")
		if must(t, err); !signedBy(login, step.want) {
			t.Fatalf("want a login with the %s token, got %s", step.want, login)
		}
	}
}

func TestTheRegionInABrokersName(t *testing.T) {
	for broker, want := range map[string]string{
		"boot-ab1.c2.kafka-serverless.eu-west-1.example:9098":   "eu-west-1",
		"b-1.my-shop-2.ab1.c3.kafka.us-gov-east-1.example:9098": "us-gov-east-1",
		"kafka.example:9098": "",
	} {
		if got := regionOf(broker); got != want {
			t.Errorf("%s is in %q, want %q", broker, got, want)
		}
	}
}
