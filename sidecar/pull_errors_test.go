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

func TestAPulledMessageThatTimesOutKeepsItsLastError(t *testing.T) {
	d := deploy(t, "queues: [{name: jobs, partitions: 1, retry: {attempts: 4, initial: 10ms}}]")
	in := d.start()
	d.send("jobs", "a")
	d.post(in, "/queues/jobs/nack", `{"error": "disk full", `+d.receive(in, time.Hour, "a", 1)+`}`, 200)
	d.post(in, "/queues/jobs/nack", `{`+d.receive(in, time.Hour, "a", 2)+`}`, 200)
	d.receive(in, time.Second, "a", 3)
	d.receive(in, time.Second, "a", 4)
	const want = "the consumer did not acknowledge it in time; the consumer's last error: disk full"
	if got := headerText(d.expect("jobs.dlq", "a")[0], "tarry-error"); got != want {
		t.Errorf("tarry-error is %q", got)
	}
}
