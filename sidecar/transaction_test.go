package sidecar

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/kafka"
)

func TestATransactionThatCouldNotBeAbortedIsNotLeftToTimeOut(t *testing.T) {
	d := deploy(t, toOut)
	d.start()
	d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.InvalidTxnState, Count: 1})
	d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.UnknownServerError, Count: 1, When: func(req kmsg.Request) bool {
		return req.(*kmsg.InitProducerIDRequest).TransactionalID != nil
	}})
	began := time.Now()
	d.send("tarry.inbox", "a")
	d.expect("out", "a")
	if took := time.Since(began); took >= kafka.TransactionTimeout {
		t.Errorf("the message took %v, as long as the transaction's timeout", took)
	}
}
