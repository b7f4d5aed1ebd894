package dlq

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
)

// revive returns the headers with which a letter goes to the inbox, or why it must not.
func (t Topic) revive(l *Letter, o *ReplayOptions) ([]kgo.RecordHeader, error) {
	if err := l.checkIsMessage(); err != nil {
		return nil, err
	}
	if l.Format == Share {
		if err := l.checkShare(o); err != nil {
			return nil, err
		}
	}
	hs := slices.DeleteFunc(slices.Clone(l.Headers), func(h kgo.RecordHeader) bool { return !l.keeps(h) })
	add := func(name, value string) { hs = append(hs, kgo.RecordHeader{Key: name, Value: []byte(value)}) }
	add(header.Op, header.OpReplay)
	if l.Format != Tarry && l.Origin != "" && l.text(header.Origin) == "" {
		add(header.Origin, l.Origin)
	}
	if l.Format == Share {
		add(header.DeathCount, strconv.Itoa(l.Count))
	}

	var source Defaults
	if l.refused() {
		if topic, _, _ := strings.Cut(l.Origin, "/"); t.Source != nil {
			source = t.Source(cmp.Or(l.Source, topic))
		}
		dueMs, err := t.requestedTime(l, source)
		if err != nil && !o.IgnoreBadTime {
			return nil, fmt.Errorf("its time cannot be read: %w", err)
		}
		if dueMs > l.Time.UnixMilli() {
			add(header.At, strconv.FormatInt(dueMs, 10))
		}
	}

	name, to, err := l.address(o, source)
	if err != nil {
		return nil, err
	}
	if l.Source != "" && o.To+o.ToQueue == "" && !source.allows(name, to) {
		return nil, fmt.Errorf("%q is not in the allow list of its source, %s; add it there, or give the replay a target", to, l.Source)
	}
	add(name, to)
	if key, has := header.Last(hs, header.RoutingKey); name == header.Exchange && l.RoutingKey != nil && (!has || !bytes.Equal(key, l.RoutingKey)) {
		hs = slices.DeleteFunc(hs, func(h kgo.RecordHeader) bool { return header.Is(h.Key, header.RoutingKey) })
		add(header.RoutingKey, string(l.RoutingKey))
	}
	return hs, nil
}

// allows keeps a replay, which goes by way of the inbox, from taking a record where its own source may not.
func (d Defaults) allows(name, to string) bool {
	byDefault := d.Target
	if name == header.Exchange {
		byDefault = d.Exchange
	}
	if d.Allow == nil {
		return to == byDefault || d.Target+d.Exchange == ""
	}
	return to == byDefault || router.AllowList(d.Allow).Allows(to)
}

func (l *Letter) text(name string) string {
	value, _ := header.Last(l.Headers, name)
	return string(bytes.TrimSpace(value))
}

// refused reports whether the record died on arrival, before it had waited. It then still has the headers
// that were to time and address it.
func (l *Letter) refused() bool {
	if l.Format != Tarry {
		return false
	}
	return l.Reason == Invalid || l.Reason == Forbidden || l.Reason == Unroutable && l.Target+l.Queue+l.Exchange == "" ||
		slices.ContainsFunc(l.Headers, func(h kgo.RecordHeader) bool { return isTiming(h.Key) })
}

// checkIsMessage keeps reports and commands from being delivered as if they were messages.
func (l *Letter) checkIsMessage() error {
	if l.Reason == Gap {
		return errors.New("it reports a gap, and holds no message")
	}
	switch op := strings.ToLower(l.text(header.Op)); op {
	case "", header.OpSchedule, header.OpReplay, header.OpForward, header.OpNack, header.OpReject, header.OpLease:
		if !strings.EqualFold(l.text(header.Record), header.RecordOmitted) {
			return nil
		}
	case header.OpAck, "cancel", "reschedule", "fire":
	default:
		if len(l.Value) > 0 && l.Queue != "" { // a consumer's mistyped operation, which may be the only copy
			return nil
		}
	}
	return fmt.Errorf("it is the operation %.40q, and holds no message", l.text(header.Op))
}

func (l *Letter) keeps(h kgo.RecordHeader) bool {
	switch {
	case header.Is(h.Key, header.Priority):
		return readable(kgo.RecordHeader{Key: h.Key, Value: header.Decode(l.Headers, h)}) // or it would die of it again
	case header.Is(h.Key, header.Hops):
		return false // or one that died in a loop would again, though the loop is mended
	case header.Is(h.Key, header.Key):
		return l.refused()
	case header.Is(h.Key, header.DeathCount):
		return l.Format != Share // whose count lacks this death
	case header.IsAny(h.Key, header.Origin, header.OriginID, header.IDSource), header.OfLink(h.Key):
		return true
	}
	return header.Travels(h.Key) && !l.Format.describes(h.Key)
}

func isTiming(name string) bool {
	return header.IsAny(name, header.Delay, header.At, header.TZ, header.DelayLevel, header.XDelay, header.Cron, header.Window)
}

func readable(h kgo.RecordHeader) bool {
	_, err := header.Parse([]kgo.RecordHeader{h}, 0, 0, &header.Rules{})
	return err == nil
}

// requestedTime returns when a refused record wanted to be released. The letter does not say when it was
// sent, so a delay counts from its death, which can only make it later. With an error, the time is the
// latest of those that could be read.
func (t Topic) requestedTime(l *Letter, source Defaults) (dueMs int64, err error) {
	rules := &header.Rules{MaxDelay: header.DefaultMaxDelay, Levels: t.DelayLevels}
	if rules.Levels == nil {
		rules.Levels = header.DefaultLevels()
	}
	diedMs, timed := l.Time.UnixMilli(), false
	for _, name := range []string{header.Delay, header.At, header.DelayLevel, header.XDelay} {
		if l.text(name) == "" {
			continue
		}
		hs := []kgo.RecordHeader{{Key: name, Value: []byte(l.text(name))}}
		if name == header.At {
			hs = append(hs, kgo.RecordHeader{Key: header.TZ, Value: []byte(l.text(header.TZ))})
		}
		req, unreadable := header.Parse(hs, diedMs, diedMs, rules)
		if timed && err == nil {
			err = errors.New("two headers give it")
		}
		if unreadable != nil {
			err = unreadable
		}
		dueMs, timed = max(dueMs, req.DueMs), true
	}
	if !timed {
		dueMs = diedMs + source.Delay.Milliseconds()
	}
	for _, h := range l.Headers {
		switch {
		case header.IsAny(h.Key, header.Cron, header.Window) && len(bytes.TrimSpace(h.Value)) > 0:
			err = fmt.Errorf("a replay cannot keep %s", h.Key)
		case !header.Is(h.Key, header.Record) && !readable(kgo.RecordHeader{Key: h.Key}):
			err = fmt.Errorf("the unknown header %.64q may have been meant to give it", h.Key)
		}
	}
	return dueMs, err
}

// address returns the header that says where the letter goes.
func (l *Letter) address(o *ReplayOptions, source Defaults) (name, to string, err error) {
	choices := [][2]string{
		{header.Queue, o.ToQueue}, {header.Target, o.To},
		{header.Queue, l.Queue}, {header.Exchange, l.Exchange}, {header.Target, l.Target},
	}
	if l.refused() {
		target, exchange := l.text(header.Target), l.text(header.Exchange)
		if target != "" && exchange != "" && o.To+o.ToQueue == "" {
			return "", "", errors.New("it names both a target and an exchange; give it a target")
		}
		choices = append(choices, [2]string{header.Exchange, exchange}, [2]string{header.Target, target})
		// A refused nack was meant for its queue, not for where its source sends new messages.
		if op := l.text(header.Op); op == "" || strings.EqualFold(op, header.OpSchedule) {
			choices = append(choices, [2]string{header.Exchange, source.Exchange}, [2]string{header.Target, source.Target})
		}
	}
	for _, choice := range choices {
		if name, to = choice[0], choice[1]; to == "" {
			continue
		}
		if err = header.CheckTopic(to); name == header.Exchange {
			err = header.CheckExchange(to)
		}
		if err != nil {
			return "", "", fmt.Errorf("it has nowhere to go: %.64q %w", to, err)
		}
		return name, to, nil
	}
	return "", "", errors.New("it has nowhere to go; give it a target")
}
