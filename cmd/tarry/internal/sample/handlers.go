package sample

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tarry/tarry/client"
	"github.com/tarry/tarry/internal/sleep"
)

// handlers are the shop's services, by queue.
var handlers = map[string]client.Handler{
	"billing": forOrders(func(o order) error {
		switch {
		case o.Number%59 == 0:
			return client.Reject(fmt.Errorf("the card of %s was declined", o.Customer))
		case o.Number%43 == 0, chance(0.1):
			return fmt.Errorf("charging order %d: the payment gateway timed out after %d ms", o.Number, 2000+rand.IntN(900))
		}
		return nil
	}),
	"shipping": forOrders(func(o order) error {
		switch {
		case o.Number%53 == 0:
			return client.Reject(fmt.Errorf("order %d has no postcode", o.Number))
		case chance(0.15):
			return errors.New("the carrier answered 503 Service Unavailable")
		}
		return nil
	}),
	"sms": func(ctx context.Context, _ *client.Message) error {
		if sleep.For(ctx, between(50*time.Millisecond, 500*time.Millisecond)); chance(0.03) {
			return errors.New("the SMS provider is throttling")
		}
		return nil
	},
	// It is too slow for one minute and catches up in the next, so its lag comes and goes.
	"analytics": func(ctx context.Context, _ *client.Message) error {
		sleep.For(ctx, []time.Duration{2 * time.Second, 150 * time.Millisecond}[time.Now().Minute()%2])
		return nil
	},
	"email":         succeed,
	"unpaid-orders": succeed,
}

func succeed(context.Context, *client.Message) error { return nil }

func forOrders(handle func(order) error) client.Handler {
	return func(ctx context.Context, m *client.Message) error {
		var o order
		if json.Unmarshal(m.Value, &o) != nil || o.Number == 0 {
			return client.Reject(errors.New(`the value is not an order, such as {"order": 7}`))
		}
		sleep.For(ctx, between(10*time.Millisecond, 100*time.Millisecond))
		return handle(o)
	}
}
