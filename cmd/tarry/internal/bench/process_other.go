//go:build !linux

package bench

import "os/exec"

// isolate leaves the child in the harness's process group: with no way to tie
// its life to the harness's, the terminal's Ctrl-C must reach it.
func isolate(*exec.Cmd) {}
