package config

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/calendar"
	"github.com/tarry/tarry/internal/header"
)

const maxSchedules = 10_000

// A Schedule is a recurring message that the deployment sends by itself.
type Schedule struct {
	Name    string `yaml:"name"`
	Cron    string `yaml:"cron"`
	TZ      string `yaml:"tz"`
	CatchUp string `yaml:"catch_up"`

	Target     string  `yaml:"target"`
	Exchange   string  `yaml:"exchange"`
	RoutingKey *string `yaml:"routing_key"`

	Key      *string           `yaml:"key"`
	Value    string            `yaml:"value"`
	Headers  map[string]string `yaml:"headers"`
	Priority int               `yaml:"priority"`
	TTL      *time.Duration    `yaml:"ttl"`
}

// Record is what a producer would send to the same effect.
func (s Schedule) Record() *kgo.Record {
	record := &kgo.Record{Value: []byte(s.Value)}
	add := func(name, value string) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		add(name, s.Headers[name])
	}
	add(header.ID, s.Name)
	add(header.Cron, s.Cron)
	add(header.TZ, s.TZ)
	add(header.CatchUp, s.CatchUp)
	add(header.Target, s.Target)
	add(header.Exchange, s.Exchange)
	if s.Key != nil {
		record.Key = []byte(*s.Key)
	}
	if s.RoutingKey != nil {
		add(header.RoutingKey, *s.RoutingKey)
	}
	if s.Priority != 0 {
		add(header.Priority, strconv.Itoa(s.Priority))
	}
	if s.TTL != nil {
		add(header.TTL, header.FormatDuration(*s.TTL))
	}
	return record
}

func (v *validator) schedules() {
	if len(v.c.Schedules) > maxSchedules {
		v.fail(at("schedules"), "there are %d; the most is %d", len(v.c.Schedules), maxSchedules)
		return
	}
	seen, nowMs := map[string]bool{}, time.Now().UnixMilli()
	for i, s := range v.c.Schedules {
		p := at("schedules").item(i, "schedule", s.Name)
		v.exchange(p, Source{Target: s.Target, Exchange: s.Exchange})
		_, err := header.Parse(s.Record().Headers, nowMs, nowMs, v.c.Rules())
		cron, cronErr := calendar.ParseCron(s.Cron, nil, header.ParseDuration)
		switch {
		case header.CheckTopic(s.Name) != nil:
			v.fail(p.key("name"), "needs 1 to 249 letters, digits, '.', '_' and '-'")
		case seen[s.Name]:
			v.fail(p.key("name"), "there is already a schedule of this name")
		case s.Cron == "" || s.Target+s.Exchange == "":
			v.fail(p, "needs a cron, and a target or an exchange")
		case v.c.Internal(s.Target):
			v.fail(p.key("target"), "%.64q is one of Kafka's or Tarry's internal topics; choose another", s.Target)
		case cronErr != nil:
			v.fail(p.key("cron"), "%.80q %v", s.Cron, cronErr)
		case cron.Ends(): // the file would stop being valid on the day that it did
			v.fail(p.key("cron"), "%.80q names years, and a schedule recurs for as long as it is in the file; leave the year out", s.Cron)
		case err != nil && (s.Target == "" || s.Exchange == ""):
			v.fail(p, "%v", err)
		}
		for name := range s.Headers {
			if !header.Travels(name) {
				v.fail(p.key("headers").key(name), "is one of Tarry's own headers; use the schedule's settings")
			}
		}
		seen[s.Name] = true
	}
}
