//go:build unix

package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const repoRoot = "../.."

// readmeMatches returns the first group of every match in the README.
func readmeMatches(t *testing.T, pattern string) []string {
	t.Helper()
	readme, err := os.ReadFile(filepath.Join(repoRoot, "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(readme), -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing in the README matches %s", pattern)
	}
	return found
}

// readmeCommands are in the README's order, but for those of curl, which it shows before the queue that they need.
func readmeCommands(t *testing.T) (commands []string) {
	t.Helper()
	var curls []string
	for line := range strings.Lines(strings.Join(readmeMatches(t, "(?s)```sh\n(.*?)```"), "")) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "curl") {
			curls = append(curls, line)
		} else if commands = append(commands, line); strings.HasPrefix(line, "tarry declare") {
			commands, curls = append(commands, curls...), nil
		}
	}
	return append(commands, curls...)
}

// TestReadmeCommands types the README's commands into a shell. Only
// the ports and directories differ, so as to leave the developer's own alone.
func TestReadmeCommands(t *testing.T) {
	if testing.Short() {
		t.Skip("builds and installs the binary")
	}
	t.Parallel()
	bin, dev := t.TempDir(), readmeDev{stop: func() {}}
	shell := func(line string) *exec.Cmd {
		cmd := exec.CommandContext(testContext(t), "sh", "-c", line)
		cmd.Dir = repoRoot
		cmd.Env = append(os.Environ(), "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"),
			"TARRY_DEV_PORT=0", "TARRY_DEV_DIR="+filepath.Join(bin, "dev"), "TARRY_HTTP=127.0.0.1:0", "TARRY_URL="+dev.url)
		cmd.Stderr = t.Output()
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
		cmd.WaitDelay = 30 * time.Second
		return cmd
	}
	lacks := func(line, program string) bool {
		_, err := exec.LookPath(program)
		return err != nil && strings.Contains(line, program)
	}

	for _, line := range readmeCommands(t) {
		switch {
		case strings.HasPrefix(line, "go test"):
			continue // this is it
		case lacks(line, "kcat"), lacks(line, "curl"):
			t.Skipf("a program is not installed; stopping at: %s", line)
		case strings.HasPrefix(line, "tarry dev"):
			dev.stop()
			dev = startReadmeDev(t, shell("exec "+line))
			continue
		}
		line = strings.NewReplacer("127.0.0.1:9092", dev.broker, "http://127.0.0.1:8642/", dev.url).Replace(line)
		stdout, err := shell(line).Output()
		// Nobody types as fast as this: the message may not have been read yet.
		for tries := 0; err != nil && strings.HasPrefix(line, "tarry show") && tries < 200; tries++ {
			time.Sleep(100 * time.Millisecond)
			stdout, err = shell(line).Output()
		}
		if err != nil {
			t.Fatalf("%s: %v\n%s", line, err, stdout)
		}
		for command, want := range map[string]string{
			"tarry demo": "exactly once", " -C ": "hello\n", "tarry show": "orders.cancel", "tarry cancel": "order-1842: cancelled.",
			"/v1/messages ": `"tarry.inbox"`, "/v1/messages/cancel": `"cancelled"`, "/receive": `"messages":[]`,
		} {
			if strings.Contains(line, command) && !strings.Contains(string(stdout), want) {
				t.Errorf("%s: %q is missing from:\n%s", line, want, stdout)
			}
		}
	}
}

type readmeDev struct {
	broker, url string
	stop        func()
}

// startReadmeDev leaves dev running until it is stopped or the test ends, when it must end cleanly on SIGTERM.
func startReadmeDev(t *testing.T, cmd *exec.Cmd) (dev readmeDev) {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	wait := sync.OnceFunc(func() {
		_ = cmd.Wait() // reports the cancelled context even after a clean stop
		if !cmd.ProcessState.Success() {
			t.Errorf("tarry dev ended with %s", cmd.ProcessState)
		}
	})
	t.Cleanup(wait)
	dev.stop = func() {
		_ = cmd.Cancel() // if it has ended already, wait says how
		wait()
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		switch words := strings.Fields(lines.Text()); {
		case len(words) != 2:
		case words[0] == "Console":
			dev.url = words[1]
		case words[0] == "Broker":
			dev.broker = words[1]
			return dev
		}
	}
	t.Fatal("tarry dev did not print its broker's address")
	return dev
}

func TestReadmeQuotesItsConfigurationFile(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(repoRoot, readmeMatches(t, `tarry dev --config (\S+)`)[0]))
	if err != nil || !slices.Contains(readmeMatches(t, "(?s)```yaml\n(.*?)```"), string(text)) {
		t.Errorf("the README does not show this (%v):\n%s", err, text)
	}
}

func TestReadmeConfigurationsAreValid(t *testing.T) {
	for _, yaml := range readmeMatches(t, "(?s)```yaml\n(.*?)```") {
		if got := tarry(t, "validate", "--config", writeConfig(t, yaml)); got.status != 0 {
			t.Errorf("%s\n%s", yaml, got.stderr)
		}
	}
}

func TestReadmeLinksLeadSomewhere(t *testing.T) {
	for _, path := range readmeMatches(t, `\]\(([^):#]+)[)#]`) {
		if _, err := os.Stat(filepath.Join(repoRoot, path)); err != nil {
			t.Error(err)
		}
	}
}
