//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarry/tarry/e2e/internal/kafka"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/proc"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

const (
	// lead is how far ahead a message is due when a test must act while it is pending.
	lead = 12 * time.Second
	// tolerance is how late "on time" may be. It tells a stall from a busy machine;
	// lateness itself is measured by `tarry bench`.
	tolerance = 10 * time.Second
)

var (
	build tarry.Build
	// shared is the cluster of every test that does not stop or secure one.
	shared *kafka.Cluster
)

func TestMain(m *testing.M) {
	if args := os.Args[1:]; len(args) > 3 && args[0] == asConsumer {
		fmt.Fprintln(os.Stderr, "consumer:", consumerMain(args[1], args[2], args[3:]))
		os.Exit(1)
	} else if len(args) == 1 && args[0] == asDriver {
		if err := driverMain(); err != nil {
			fmt.Fprintln(os.Stderr, "driver:", err)
			os.Exit(1)
		}
		return
	}
	// If run returns nil, the test binary exits with the result of m.Run.
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "tarry-e2e-")
	if err != nil {
		return err
	}
	defer func() {
		if shared != nil {
			err = errors.Join(err, shared.Close())
		}
		err = errors.Join(err, os.RemoveAll(dir))
	}()

	ctx := context.Background()
	var setup errgroup.Group
	setup.Go(func() (err error) {
		if brokers := os.Getenv("TARRY_E2E_BROKERS"); brokers != "" {
			shared, err = kafka.Connect(ctx, strings.Split(brokers, ","))
		} else {
			shared, err = kafka.Start(ctx, kafka.Options{})
		}
		return err
	})
	setup.Go(func() (err error) {
		switch mode := os.Getenv("TARRY_E2E_MODE"); mode {
		case "", "container":
			build.Image, err = proc.Image(ctx, "tarry")
		case "process":
		default:
			err = fmt.Errorf("TARRY_E2E_MODE is %q; use container or process", mode)
		}
		return err
	})
	// Commands such as "tarry status" run on the host in either mode.
	setup.Go(func() (err error) {
		build.Binary, err = proc.Binary(ctx, dir)
		return err
	})
	if err := setup.Wait(); err != nil {
		return err
	}
	m.Run()
	return nil
}

// deploy marks the test as parallel, and gives it a deployment on the shared cluster and a ledger.
func deploy(t *testing.T) (*tarry.Deployment, *ledger.Ledger) {
	t.Helper()
	t.Parallel()
	d := tarry.New(t, build, shared)
	return d, ledger.New(t, d)
}

// spread returns n copies of m, with keys of their own, over the inbox's partitions.
func spread(n int, m ledger.Message) []ledger.Message {
	messages := repeat(n, m)
	for i := range messages {
		messages[i].Partition = int32(i % tarry.InboxPartitions)
	}
	return messages
}

// repeat returns n copies of m, with keys of their own.
func repeat(n int, m ledger.Message) []ledger.Message {
	messages := make([]ledger.Message, n)
	for i := range messages {
		m.Key = []byte(strconv.Itoa(i))
		messages[i] = m
	}
	return messages
}

func checkOnTime(t *testing.T, l *ledger.Ledger, entries []*ledger.Entry) {
	t.Helper()
	for _, e := range entries {
		got := l.Arrival(e)
		if late := got.At.Sub(e.DueAt); late > tolerance {
			t.Fatalf("%v arrived %v late", got, late)
		}
	}
}
