package sidecar

import (
	"strings"
	"testing"
	"time"
)

func TestAPulledMessageIsNackedThoughTheDelayCannotBeRead(t *testing.T) {
	d := deploy(t, "queues: [{name: jobs, partitions: 1, retry: {attempts: 2, initial: 10ms}}]")
	in := d.start()
	d.send("jobs", "a")
	d.post(in, "/queues/jobs/nack", `{"delay": "soon", "error": "busy", `+d.receive(in, time.Hour, "a", 1)+`}`, 200, `"accepted":1`, "soon")
	_, receipt, _ := strings.Cut(d.receive(in, time.Hour, "a", 2), "[")
	d.send("tarry.inbox", "", "tarry-op", "nack", "tarry-queue", "jobs", "tarry-receipt", strings.Trim(receipt, `"]`),
		"tarry-record", "omitted", "tarry-delay", "soon", "tarry-error", "still busy")
	if dead := d.expect("jobs.dlq", "a")[0]; headerText(dead, "tarry-death-reason") != "attempts" || !strings.Contains(headerText(dead, "tarry-error"), "still busy") {
		t.Errorf("it died with %v", dead.Headers)
	}
	d.expect("tarry.dlq")
}
