package process

import (
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}

// terminate kills, since Windows has no gentler signal. Every acknowledged write is durable.
func terminate(p *os.Process) error { return p.Kill() }
