package bench

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	memorySampleInterval = 20 * time.Millisecond
	// stopTimeout is how long a child has to stop before it is killed.
	stopTimeout = 30 * time.Second
)

// Cost is what a process used over its whole life, start and stop included.
type Cost struct {
	CPUMicrosPerMessage float64 `json:"cpu_us_per_message"`
	// PeakAnonBytes leaves out mapped files, which the kernel can take back.
	// It is zero where the operating system does not tell.
	PeakAnonBytes int64 `json:"peak_anon_bytes,omitempty"`
}

// process is a child whose CPU time and memory are being measured.
type process struct {
	cmd            *exec.Cmd
	interrupt      context.CancelFunc
	stdout, stderr lastLine

	exited   chan struct{}
	peakAnon int64 // valid once exited is closed
	failure  error // likewise; nil if the child stopped cleanly when asked
}

// startProcess starts a child. The context it returns ends when the child
// does, with the reason as its cause.
func startProcess(ctx context.Context, name, executable string, args []string) (*process, context.Context, error) {
	wanted, interrupt := context.WithCancel(ctx)
	p := &process{interrupt: interrupt, exited: make(chan struct{})}
	p.cmd = exec.CommandContext(wanted, executable, args...)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.cmd.WaitDelay = stopTimeout
	killed := false
	p.cmd.Cancel = func() error {
		if p.cmd.Process.Signal(syscall.SIGTERM) == nil {
			return nil
		}
		killed = true // Windows cannot signal a child
		return p.cmd.Process.Kill()
	}
	isolate(p.cmd)
	if err := p.cmd.Start(); err != nil {
		interrupt()
		return nil, nil, fmt.Errorf("starting %s: %w", name, err)
	}

	alive, died := context.WithCancelCause(ctx)
	go func() {
		defer close(p.exited)
		var sampler sync.WaitGroup
		sampler.Go(func() {
			for sleep(alive, memorySampleInterval) == nil {
				p.peakAnon = max(p.peakAnon, anonBytes(p.cmd.Process.Pid))
			}
		})
		_ = p.cmd.Wait() // ProcessState says more
		if state := p.cmd.ProcessState; wanted.Err() == nil || (!state.Success() && !killed) {
			p.failure = fmt.Errorf("%s ended with %s: %s", name, state, p.stderr.String())
		}
		died(p.failure)
		sampler.Wait()
	}()
	return p, alive, nil
}

// stop ends the child gracefully and waits for it. It may be called again.
func (p *process) stop() error {
	p.interrupt()
	<-p.exited
	return p.failure
}

// cost is valid after stop.
func (p *process) cost(messages int) Cost {
	cpu := p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
	return Cost{CPUMicrosPerMessage: float64(cpu.Microseconds()) / float64(messages), PeakAnonBytes: p.peakAnon}
}

// anonBytes returns a process's RssAnon, or zero where there is no such thing.
func anonBytes(pid int) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0
	}
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	number, _, _ := strings.Cut(rest, "kB")
	kib, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	return kib << 10
}

// lastLine is a writer that keeps only the last whole line, or, once there has
// been one, the line that begins a Go crash report.
type lastLine struct {
	mu      sync.Mutex
	partial []byte
	line    string
}

func (l *lastLine) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partial = append(l.partial, p...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		if !strings.HasPrefix(l.line, "panic: ") && !strings.HasPrefix(l.line, "fatal error: ") {
			l.line = string(line)
		}
		l.partial = rest
	}
}

func (l *lastLine) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.line
}
