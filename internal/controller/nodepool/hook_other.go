//go:build !unix

package nodepool

import "os/exec"

func endWhole(*exec.Cmd) {}
