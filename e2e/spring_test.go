//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/e2e/internal/ledger"
)

func TestHeadersAsSpringWritesThem(t *testing.T) {
	const (
		id    = "123e4567-e89b-12d3-a456-426614174000"
		types = `{"tarry-delay":"java.time.Duration","tarry-id":"java.util.UUID"}`
	)
	d, l := deploy(t)
	replies := d.CreateTopic("replies", 1)
	d.Start()
	l.Send(
		ledger.Message{
			Value: []byte("paid"), Delay: 30 * time.Minute, Untimed: true, Fate: ledger.Unseen,
			Headers: ledger.Headers("tarry-delay", "1800.000000000", "tarry-id", `"`+id+`"`, "spring_json_header_types", types),
		},
		ledger.Message{
			Value: []byte("unpaid"), Delay: 3 * time.Second, Untimed: true,
			Headers: ledger.Headers("tarry-delay", "3.000000000", "spring_json_header_types", types),
		},
		ledger.Message{
			Value: []byte("from Python"), Untimed: true, Headers: ledger.Headers("tarry-delay", "1800.0"),
			Fate: ledger.Dead, Reason: "invalid", Cause: "seconds or milliseconds",
		},
	)
	cancel := client.Cancel(d.Inbox(), id, client.ReplyTo(replies))
	producer(t, d, kgo.ManualPartitioner())(cancel)
	checkAllCancelled(t, d, replies, 1)
	l.Verify()
}
