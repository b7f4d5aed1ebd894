package sidecar

import (
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

func TestAnswersComeAgainAfterTheRepliesTopicIsDeleted(t *testing.T) {
	d := deploy(t, toOut)
	in := d.start()
	d.post(in, "/messages/cancel", `{"id": "a"}`, 404)
	must(t, d.broker.DeleteTopic("tarry.replies"))
	must(t, d.broker.EnsureTopics("tarry.replies"))
	d.await("an answer", func() bool {
		request, err := http.NewRequestWithContext(d.ctx, http.MethodPost, in.URL()+"/v1/messages/cancel", strings.NewReader(`{"id": "a", "wait": "1s"}`))
		must(t, err)
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusNotFound
	})
}

func TestItStartsOnATopologyTopicWhoseRecordsAreAllGone(t *testing.T) {
	d := deploy(t, toOut)
	must(t, d.start().stop())
	admin := kadm.NewClient(d.client)
	ends, err := admin.ListEndOffsets(d.ctx, "tarry.topology")
	must(t, err)
	_, err = admin.DeleteRecords(d.ctx, ends.Offsets())
	must(t, err)
	d.start()
	d.send("tarry.inbox", "a")
	d.expect("out", "a")
}

func TestALinkWaitsWhileItsPositionMayBeLost(t *testing.T) {
	d := deploy(t, "links: [{name: copy, from: {topic: out}, to: {topic: copies}}]")
	must(t, d.broker.EnsureTopics("copies"))
	must(t, d.broker.CreateTopic("tarry.link.copy", 1, map[string]string{"cleanup.policy": "delete"}))
	in := d.start()
	d.await("the link's error", func() bool { return strings.Contains(in.links.Statuses()[0].LastError, "set it to compact") })
}
