package dlq

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
)

// A dialect is the headers with which other software describes a dead letter. The names follow prefix.
type dialect struct {
	format                   Format
	prefix                   string
	topic, partition, offset string
	exception, message       string
	// binary numbers are big-endian, of four bytes or eight.
	binary bool
	// families, if prefix is too wide, has how the names of all its headers begin.
	families []string
}

var dialects = []dialect{
	{
		format: Spring, prefix: "kafka_dlt-", binary: true,
		topic: "original-topic", partition: "original-partition", offset: "original-offset",
		exception: "exception-fqcn", message: "exception-message",
	},
	{ // of @RetryableTopic
		format: Spring, prefix: "kafka_", binary: true,
		topic: "original-topic", partition: "original-partition", offset: "original-offset",
		exception: "exception-cause-fqcn", message: "exception-message",
		families: []string{"kafka_original-", "kafka_exception-", "kafka_key-exception-", "retry_topic-"},
	},
	{
		format: Connect, prefix: "__connect.errors.",
		topic: "topic", partition: "partition", offset: "offset",
		exception: "exception.class.name", message: "exception.message",
	},
}

func (d *dialect) has(name string) bool {
	if d.families == nil {
		return strings.HasPrefix(name, d.prefix)
	}
	return slices.ContainsFunc(d.families, func(family string) bool { return strings.HasPrefix(name, family) })
}

// readForeign fills in a death that other software described, and reports whether there is one. The
// dialects append to the headers that a record has, so the last of them tell of its latest death.
func (l *Letter) readForeign() bool {
	var latest *dialect
	for _, h := range l.Headers {
		for i := range dialects {
			if dialects[i].has(h.Key) {
				latest = &dialects[i]
			}
		}
	}
	if latest == nil {
		return false
	}
	d := latest
	why := d.text(l.Headers, d.exception) + ": " + d.text(l.Headers, d.message)
	why = strings.TrimSuffix(strings.TrimPrefix(why, ": "), ": ")
	l.Format, l.Death = d.format, Death{Reason: Rejected, Error: Clip(why), Count: 1}

	topic := d.text(l.Headers, d.topic)
	if header.CheckTopic(topic) != nil {
		return true
	}
	l.Target = topic
	partition, hasPartition := d.number(l.Headers, d.partition, 4)
	offset, hasOffset := d.number(l.Headers, d.offset, 8)
	if hasPartition && hasOffset {
		l.Origin = fmt.Sprintf("%s/%d/%d", topic, partition, offset)
	}
	return true
}

func (d *dialect) text(hs []kgo.RecordHeader, name string) string {
	value, _ := header.Last(hs, d.prefix+name)
	return strings.ToValidUTF8(string(value), "\uFFFD")
}

// number also takes digits where it expects binary, since tools that copy topics often turn one into the
// other. No real partition or offset is large enough for its bytes to be all digits.
func (d *dialect) number(hs []kgo.RecordHeader, name string, width int) (n int64, ok bool) {
	value, _ := header.Last(hs, d.prefix+name)
	n, err := strconv.ParseInt(string(value), 10, 64)
	switch {
	case err == nil:
	case !d.binary || len(value) != width:
		return 0, false
	case width == 4:
		n = int64(int32(binary.BigEndian.Uint32(value)))
	default:
		n = int64(binary.BigEndian.Uint64(value))
	}
	return n, n >= 0
}

// describes reports whether a header is one with which this format's writer describes a death.
func (f Format) describes(name string) bool {
	if f == Share {
		return shareDialect.has(name)
	}
	return slices.ContainsFunc(dialects, func(d dialect) bool { return d.format == f && d.has(name) })
}
