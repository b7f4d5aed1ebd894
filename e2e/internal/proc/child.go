package proc

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

type child struct {
	dir  string
	argv []string
	cmd  *exec.Cmd
	done chan struct{} // closed once cmd has been waited for
}

// NewChild prepares a child process with a working directory of its own.
func NewChild(argv ...string) (Process, error) {
	dir, err := os.MkdirTemp("", "tarry-e2e-")
	if err != nil {
		return nil, err
	}
	return &child{dir: dir, argv: argv}, nil
}

func (c *child) outputPath() string { return filepath.Join(c.dir, "output.log") }

func (c *child) Start(context.Context) error {
	out, err := os.OpenFile(c.outputPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer out.Close()

	cmd := exec.Command(c.argv[0], c.argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, out, out
	// As in a container, the developer's own TARRY_* settings must not apply.
	cmd.Env = []string{}
	if err := cmd.Start(); err != nil {
		return err
	}
	done := make(chan struct{})
	c.cmd, c.done = cmd, done
	go func() {
		_ = cmd.Wait() // Exited reports the status.
		close(done)
	}()
	return nil
}

func (c *child) Signal(_ context.Context, sig syscall.Signal) error {
	return c.cmd.Process.Signal(sig)
}

func (c *child) Rewrite(_ context.Context, path string, content []byte) error {
	return WriteFile(path, content)
}

// WriteFile never lets a process that is reading the file see a part of it.
func WriteFile(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (c *child) Exited(context.Context) (bool, int, error) {
	select {
	case <-c.done:
		return true, c.cmd.ProcessState.ExitCode(), nil
	default:
		return false, 0, nil
	}
}

func (c *child) Output(context.Context) (string, error) {
	out, err := os.ReadFile(c.outputPath())
	return string(out), err
}

func (c *child) Remove(context.Context) error {
	if c.cmd != nil {
		if err := c.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return err
		}
		<-c.done
	}
	return os.RemoveAll(c.dir)
}
