package connect

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
)

// A fault is an error that is already explained.
type fault struct {
	text    string
	refused bool
	err     error
}

func (f *fault) Error() string { return f.text }
func (f *fault) Unwrap() error { return f.err }

// refusal marks an error that explains itself as one that waiting will not mend.
func refusal(err error) error { return &fault{text: err.Error(), refused: true, err: err} }

// advice is what to tell a person about an error. The zero value is nothing.
type advice struct {
	text    string
	refused bool
}

func refuse(format string, args ...any) advice {
	return advice{text: fmt.Sprintf(format, args...), refused: true}
}

// about adds the advice to err's own text, on one line.
func (a advice) about(err error) error {
	cause := strings.TrimRight(strings.Join(strings.Fields(err.Error()), " "), ".")
	if closed, ok := errors.AsType[*kgo.ErrFirstReadEOF](err); ok {
		// The client's text has a guess of its own, which may contradict ours.
		cause = strings.Replace(cause, closed.Error(), "the broker closed the connection", 1)
	}
	return &fault{text: cause + "; " + a.text, refused: a.refused, err: err}
}

// Explain adds the likely cause and its fix to an error about reaching Kafka,
// logging in or permissions. Any other error, or nil, is returned unchanged.
func Explain(k config.Kafka, err error) error {
	if _, explained := errors.AsType[*fault](err); explained || err == nil {
		return err
	}
	if a := diagnose(k, err); a.text != "" {
		return a.about(err)
	}
	return err
}

// Refused reports whether err, explained or not, is a fault that waiting will
// not mend: credentials, certificates, protocol or ACLs. A closed connection is
// one only after Check has confirmed its cause, since a broker that is
// restarting closes connections too.
func Refused(err error) bool {
	if f, explained := errors.AsType[*fault](err); explained {
		return f.refused
	}
	return err != nil && diagnose(config.Kafka{}, err).refused
}

func diagnose(k config.Kafka, err error) advice {
	for _, try := range []func(config.Kafka, error) advice{aboutACL, aboutSASL, aboutTLS, aboutNetwork} {
		if a := try(k, err); a.text != "" {
			return a
		}
	}
	return advice{}
}

func aboutACL(k config.Kafka, err error) advice {
	who := "Tarry's principal"
	if k.SASL.Username != "" {
		who = "User:" + k.SASL.Username
	}
	missing := "an ACL is missing: grant %s "
	if strings.EqualFold(k.SASL.Mechanism, config.AWSMSKIAM) {
		missing = "the IAM policy lacks an action: grant %s the kafka-cluster actions for "
	}
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return refuse(missing+"Describe and DescribeConfigs on the topic, with Read for a source, Write for a target, and also Create, Alter, AlterConfigs and Delete for Tarry's own", who)
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		return refuse(missing+"Read on the consumer groups that start with the deployment's name", who)
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		return refuse(missing+"Write and Describe on the transactional ids that start with the deployment's name", who)
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return refuse(missing+"Describe and IdempotentWrite on the cluster", who)
	}
	return advice{}
}

var (
	needsSASL = refuse("the broker requires SASL: set kafka.sasl")
	needsTLS  = refuse("the broker requires TLS: set kafka.tls")
	lacksTLS  = refuse("this port does not speak TLS: remove kafka.tls, or use the broker's TLS port")
)

func badCredentials(s config.SASL) advice {
	if strings.EqualFold(s.Mechanism, config.OAuthBearer) {
		return refuse("the broker refused the token: check its expiry, audience and scopes, and kafka.sasl.extensions")
	}
	if strings.EqualFold(s.Mechanism, config.AWSMSKIAM) {
		return refuse("the broker refused the AWS credentials: check that they are in date, that their IAM policy allows kafka-cluster:Connect, and this machine's clock")
	}
	return refuse("the broker refused the login of %q: check kafka.sasl.username and password, and that the user has %s credentials", s.Username, s.Mechanism)
}

func aboutSASL(k config.Kafka, err error) advice {
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed), mentions(err, "OAUTHBEARER authentication failed"):
		return badCredentials(k.SASL)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return refuse("the broker does not offer %s: set kafka.sasl.mechanism to one of its sasl.enabled.mechanisms", k.SASL.Mechanism)
	case errors.Is(err, kerr.IllegalSaslState) && k.SASL.Mechanism == "":
		return needsSASL
	case errors.Is(err, kerr.IllegalSaslState):
		return refuse("this port does not use SASL: remove kafka.sasl, or use the broker's SASL port")
	}
	return advice{}
}

func aboutTLS(k config.Kafka, err error) advice {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return refuse("the broker's certificate is for another name: use that name in kafka.brokers, or set kafka.tls.server_name")
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return refuse("the broker's certificate is out of date: renew it, or correct this machine's clock")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return refuse("the broker's certificate is not trusted: set kafka.tls.ca_file to the CA that signed it")
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return lacksTLS
	}
	// Neither crypto/tls nor the client has a type for these.
	const alert = "remote error: tls: "
	switch {
	case mentions(err, "tls alert record"):
		return needsTLS
	case mentions(err, alert+"protocol version"):
		return refuse("the broker offers no TLS version from 1.2 up: enable one on the broker")
	case !mentions(err, alert) || mentions(err, alert+"internal error") || mentions(err, alert+"user canceled"):
		return advice{}
	case k.TLS.CertFile == "":
		return refuse("the broker ended the TLS handshake, most likely for want of a client certificate: set kafka.tls.cert_file and key_file")
	}
	return refuse("the broker refused the client certificate: check that kafka.tls.cert_file is in date and signed by a CA that the broker trusts")
}

func aboutNetwork(k config.Kafka, err error) advice {
	brokers := "kafka.brokers (" + strings.Join(k.Brokers, ", ") + ")"
	op, _ := errors.AsType[*net.OpError](err)
	_, lookup := errors.AsType[*net.DNSError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return advice{}
	case mentions(err, "'HTTP' in ascii"):
		return refuse("this is an HTTP server, not a Kafka broker: check the port in %s", brokers)
	case mentions(err, "invalid large response size"), mentions(err, "invalid negative response size"):
		return advice{text: "the answer is not Kafka's protocol: check the port in " + brokers}
	case lookup:
		return advice{text: "the host name does not resolve: check " + brokers + " and the brokers' advertised.listeners"}
	case op != nil && op.Op == "dial":
		return advice{text: "no broker answers there: check that Kafka is running, " + brokers + " and the brokers' advertised.listeners"}
	case hungUp(err):
		return advice{text: "unless the broker is restarting, check that kafka.tls and kafka.sasl, with its credentials, are what this port expects"}
	}
	return advice{}
}

// hungUp reports whether the other side closed the connection. A bare EOF counts
// only in Check: anywhere else it may have come from a file.
func hungUp(err error) bool {
	_, first := errors.AsType[*kgo.ErrFirstReadEOF](err)
	return first || errors.Is(err, syscall.ECONNRESET)
}

func closedOnUs(err error) bool {
	return hungUp(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.EPIPE) ||
		mentions(err, "broker connection has died") // franz-go does not export this one
}

func mentions(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }
