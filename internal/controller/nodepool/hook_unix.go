//go:build unix

package nodepool

import (
	"os/exec"
	"syscall"
)

// endWhole has a command that is given up end with its children, or one might yet make a machine.
func endWhole(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
}
