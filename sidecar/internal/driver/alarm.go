package driver

import (
	"context"
	"sync"
)

// An alarm wakes a driver, which waits in a Kafka poll and so can be woken only through a context.
type alarm struct {
	mu     sync.Mutex
	cancel context.CancelFunc
}

// set returns a context that ends at the next ring. To miss nothing, call it before looking at the state
// that ringers change.
func (a *alarm) set(ctx context.Context) context.Context {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cancel != nil {
		a.cancel()
	}
	ctx, a.cancel = context.WithCancel(ctx)
	return ctx
}

func (a *alarm) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cancel != nil {
		a.cancel()
	}
}
