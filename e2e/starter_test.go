//go:build e2e

package e2e

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

// TestSpringStarter runs the JUnit tests of clients/java/tests, in one JVM for each version of Spring Boot.
func TestSpringStarter(t *testing.T) {
	const project = "../clients/java/tests/"
	t.Parallel()
	for _, boot := range []string{"boot3", "boot4"} {
		t.Run(boot, func(t *testing.T) {
			t.Parallel()
			target := project + "target/" + boot
			if _, err := os.Stat(target + "/dependency"); err != nil {
				t.Fatalf("%v; run .ci/java to build the starter", err)
			}
			queues, err := os.ReadFile(project + "src/test/resources/queues.yaml")
			must(t, err)
			shareGroups := shared.HasShareGroups(t)
			if !shareGroups {
				queues = regexp.MustCompile(`.*share_group.*`).ReplaceAll(queues, nil)
			}
			d := tarry.New(t, build, shared)
			d.Configure(string(queues))
			d.Start()
			ctx, cancel := context.WithTimeout(t.Context(), 3*await.Patience) // for many tests
			defer cancel()
			junit := exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dbasedir="+project,
				"-cp", target+"/classes:"+target+"/test-classes:"+target+"/dependency/*",
				"org.junit.platform.console.ConsoleLauncher", "execute", "--select-package=shop", "--select-package=checks",
				"--fail-if-no-tests", "--disable-ansi-colors")
			junit.Env = append(os.Environ(), "BROKERS="+strings.Join(d.Brokers, ","), "NAME="+d.Name, "TARRY_BIN="+build.Binary,
				"SHARE_GROUPS="+strconv.FormatBool(shareGroups))
			// The instances of tarry dev must end with it.
			junit.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			junit.Cancel = func() error { return syscall.Kill(-junit.Process.Pid, syscall.SIGKILL) }
			if out, err := junit.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			t.Logf("%v of CPU", junit.ProcessState.UserTime()+junit.ProcessState.SystemTime())
		})
	}
}
