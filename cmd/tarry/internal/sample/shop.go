package sample

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/internal/header"
)

const (
	tick       = 100 * time.Millisecond
	day        = 24 * time.Hour
	payWithin  = 5 * time.Minute
	ordersEach = 0.3 // tick, on average
)

// An order is the value of most messages. Its number decides its fate, so the first few show every kind.
type order struct {
	Number   int    `json:"order"`
	Customer string `json:"customer"`
	Region   string `json:"region"`
	Cents    int    `json:"total_cents"`
}

func (o order) name() string { return fmt.Sprint("order-", o.Number) }

type payment struct {
	order
	at time.Time
}

type shop struct {
	producer *kgo.Client
	inbox    string
	log      *slog.Logger

	outbox   []*kgo.Record
	orders   int
	payments []payment // that customers are yet to make
}

func (s *shop) trade(ctx context.Context) {
	// The clock keeps a restart from using the same numbers again.
	s.orders = int(time.Now().Unix()%100_000) * 10
	s.open()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		if err := s.producer.ProduceSync(ctx, s.outbox...).FirstErr(); err != nil && ctx.Err() == nil {
			s.log.Warn("cannot send", "error", err)
		}
		s.outbox = nil
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			s.step(now)
		}
	}
}

// open sends what a shop that has traded for a while would have pending. All that waits long is named, so a
// restart replaces it.
func (s *shop) open() {
	for i := range 1500 {
		customer := fmt.Sprint("customer-", 1000+i)
		s.send(customer, map[string]string{"template": "trial-ends", "customer": customer},
			client.ID("trial-"+customer), client.Target("email"), client.Delay(between(time.Minute, 14*day)))
	}
	s.send("flash-sale", map[string]string{"template": "flash-sale"},
		client.ID("flash-sale"), client.Cron("* * * * *"), client.Exchange("shop", "promotion.flash"))
	s.send("daily-report", map[string]string{"template": "daily-report"},
		client.ID("daily-report"), client.Cron("0 7 * * *"), client.TZ("Europe/Paris"), client.Target("email"))
	for range 60 {
		s.pay(s.place())
	}
	s.misspell()
	s.misroute()
}

func (s *shop) step(now time.Time) {
	// Business comes in waves, which gives the charts a shape.
	busy := 1 + 0.6*math.Sin(float64(now.Unix())/15)
	if chance(ordersEach * busy) {
		if o := s.place(); chance(0.8) {
			s.payments = append(s.payments, payment{o, now.Add(between(2*time.Second, time.Minute))})
		}
	}
	s.payments = slices.DeleteFunc(s.payments, func(p payment) bool {
		if p.at.After(now) {
			return false
		}
		s.pay(p.order)
		return true
	})
	if chance(0.1 * busy) {
		customer := someCustomer()
		s.send(customer, map[string]string{"template": "login-code", "customer": customer},
			client.Target("sms"), client.Priority(9), client.TTL(15*time.Second))
	}
	if chance(0.001) {
		s.misspell()
	}
	if chance(0.002) {
		s.misroute()
	}
}

func (s *shop) place() order {
	s.orders++
	o := order{s.orders, someCustomer(), []string{"eu", "us", "apac"}[rand.IntN(3)], 499 + 100*rand.IntN(200)}
	s.send(o.name(), o, client.Exchange("shop", "order."+o.Region+".placed"))
	s.send(o.name(), o, client.ID(o.name()), client.Target("unpaid-orders"), client.Delay(payWithin))
	return o
}

func (s *shop) pay(o order) {
	s.outbox = append(s.outbox, client.Cancel(s.inbox, o.name(), func(r *kgo.Record) { r.Key = []byte(o.name()) }))
	s.send(o.name(), o, client.Exchange("shop", "order."+o.Region+".paid"))
	s.send(o.Customer, o, client.Target("sms"), client.Delay(between(3*time.Second, 2*time.Minute)))
	if chance(0.2) {
		s.send(o.Customer, o, client.ID("review-"+o.Customer), client.Target("email"), client.Delay(between(time.Hour, 5*day)))
	}
}

func (s *shop) misspell() {
	s.send(someCustomer(), map[string]string{"template": "win-back"}, client.Target("email"), func(r *kgo.Record) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: header.Delay, Value: []byte("next week")})
	})
}

func (s *shop) misroute() {
	s.send(someCustomer(), map[string]int{"refund": s.orders}, client.Exchange("shop", "refund.eu.requested"))
}

func (s *shop) send(key string, value any, options ...client.Option) {
	text, _ := json.Marshal(value) // plain data cannot fail
	s.outbox = append(s.outbox, client.With(&kgo.Record{Topic: s.inbox, Key: []byte(key), Value: text}, options...))
}

func someCustomer() string { return fmt.Sprint("customer-", 1000+rand.IntN(5000)) }

func chance(p float64) bool { return rand.Float64() < p }

// between is as likely to give minutes as hours or days.
func between(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), rand.Float64()))
}
