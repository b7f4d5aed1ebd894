package bench

import (
	"os/exec"
	"syscall"
)

// isolate keeps the terminal's Ctrl-C from a child, which would take the
// harness's own request as a second signal, and ends it if the harness is killed.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
