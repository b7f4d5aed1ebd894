package connect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarry/tarry/internal/config"
)

func TestExplain(t *testing.T) {
	k := config.Kafka{Brokers: []string{"kafka:9092"}, SASL: config.SASL{Mechanism: config.Plain, Username: "app", Password: secret}}
	for _, c := range []struct {
		cause   error
		refused bool
		want    string
	}{
		{kerr.TopicAuthorizationFailed, true, "grant User:app Describe"},
		{kerr.GroupAuthorizationFailed, true, "consumer groups"},
		{kerr.TransactionalIDAuthorizationFailed, true, "transactional ids"},
		{errors.Join(io.EOF, kerr.ClusterAuthorizationFailed), true, "on the cluster"},
		{kerr.SaslAuthenticationFailed, true, "kafka.sasl.username and password"},
		{&net.DNSError{Name: "kafka", Err: "no such host"}, false, "does not resolve: check kafka.brokers (kafka:9092)"},
	} {
		raw := fmt.Errorf("reading orders: %w", c.cause)
		err := Explain(k, raw)
		wantFault(t, err, c.refused, c.want)
		if !errors.Is(err, c.cause) || !strings.HasPrefix(err.Error(), "reading orders: ") {
			t.Errorf("the cause or its context is lost: %v", err)
		}
		if Refused(raw) != c.refused || Explain(k, err).Error() != err.Error() {
			t.Errorf("explaining changes the verdict, or repeats itself: %v", err)
		}
	}
}

func TestOtherErrorsAreLeftAlone(t *testing.T) {
	for _, err := range []error{nil, io.EOF, context.Canceled, context.DeadlineExceeded, kerr.NotLeaderForPartition} {
		if got := Explain(config.Kafka{}, err); fmt.Sprint(got) != fmt.Sprint(err) || Refused(err) {
			t.Errorf("%v became %v", err, got)
		}
	}
}
