package rabbitmq

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/router"
)

func TestQueuesThatShareAWaitQueueEachGetTheirOwnMessagesBack(t *testing.T) {
	queues := `{'name':'wait','arguments':{'x-message-ttl':5000,'x-dead-letter-exchange':''}}`
	for i := range 25 {
		name := fmt.Sprint("work", []string{".", " "}[i%2], i) // half must be renamed
		queues += fmt.Sprintf(`,{'name':'%s','arguments':{'x-dead-letter-exchange':'retry','x-queue-mode':'lazy'}}`, name)
	}
	result, err := Convert(strings.NewReader(exportOf(`'exchanges':[{'name':'retry','type':'fanout'}],'queues':[`+queues+`],
		'bindings':[{'source':'retry','destination':'wait','destination_type':'queue'}]`)), Options{})
	if err != nil {
		t.Fatal(err)
	}
	topology, problems := router.Compile(result.Definitions, config.Default().Reserved())
	if problems != nil {
		t.Fatal(problems)
	}
	r, wait := topology.NewRouter(), topology.Queue("wait")
	if !wait.Hold || wait.DeadLetter.Exchange == "" {
		t.Fatalf("the wait queue returns nothing:\n%s", result.Config)
	}
	for _, q := range result.Definitions.Queues[1:] {
		for _, key := range []string{*q.DeadLetter.RoutingKey, q.Name} {
			back, err := r.Route(wait.DeadLetter.Exchange, key, nil)
			if err != nil || !slices.Equal(back.Destinations, []router.Destination{{Queue: q.Name}}) {
				t.Errorf("a message of %s with the key %q returns to %v: %v", q.Name, key, back.Destinations, err)
			}
		}
	}

	lazy := slices.DeleteFunc(result.Notes, func(n Note) bool { return !strings.Contains(n.Text, "x-queue-mode") })
	if len(lazy) != 1 || len(lazy[0].Subjects) != 25 || !strings.Contains(lazy[0].String(), "25 in all") {
		t.Errorf("the notes on x-queue-mode are %v", lazy)
	}
}
