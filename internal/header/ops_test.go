package header

import (
	"slices"
	"strings"
	"testing"
)

func TestAConsumersOperationOutlivesHeadersThatCannotBeRead(t *testing.T) {
	for _, op := range []string{OpNack, OpReject, OpLease, OpAck} {
		delivery := headers(Op, op, Queue, "q", Receipt, "q/0/1", Error, "boom", RoutingKey, "a.b")
		for _, bad := range [][]string{
			{Delay, "soon"}, {Delay, "\x00\x00\x13\x88"}, {Delay, "9999d"}, {XDelay, "5s"}, {DelayLevel, "19"},
			{At, "2027-03-01 09:00"}, {At, "2027-03-01 09:00", TZ, "Paris"}, {Delay, "1s", At, "1800000000"},
			{Cron, "@daily"}, {Cron, "often"}, {CatchUp, "all"}, {Window, "9-5"}, {TTL, "-1s"}, {Priority, "high"},
			{Target, "a b"}, {Target, "a", Exchange, "b"}, {ID, strings.Repeat("x", 257)},
		} {
			req, err := Parse(slices.Concat(delivery, headers(bad...)), base, now, rules)
			if err != nil || req.Op != op || req.Timed || req.Delivery.Error != "boom" || string(req.RoutingKey) != "a.b" {
				t.Errorf("%s with %q: %+v, %v", op, bad, req, err)
			}
		}
		req, err := Parse(slices.Concat(delivery, headers(Delay, "5s", TZ, "Paris", Priority, "7")), base, now, rules)
		if err != nil || !req.Timed || req.DueMs != base+5000 || req.Priority != 7 {
			t.Errorf("%s lost what can be read: %+v, %v", op, req, err)
		}
	}
	for _, op := range []string{OpReplay, OpForward} {
		if _, err := Parse(headers(Op, op, Delay, "soon"), base, now, rules); err == nil {
			t.Errorf("%s would be released at once", op)
		}
	}
}
