package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// These commands show how a container is isolated:
//
//	readlink PATH
//	owner PATH         print UID:GID
//	mount DIR          mount a tmpfs there
//	run WORD...        run this program as a child, and wait for it
//	orphan WORD...     run it as a child, print its process ID, and do not wait
//	try-setuid         as user 1000, run a setuid copy of this program to print its status
//	count N            print the numbers from 1 to N, 100 digits to a line
//	hear               read a word and repeat it, and answer each empty line before it
func init() {
	commands["readlink"] = func(args []string) error {
		target, err := os.Readlink(args[0])
		fmt.Println(target)
		return err
	}
	commands["owner"] = func(args []string) error {
		var stat syscall.Stat_t
		err := syscall.Stat(args[0], &stat)
		fmt.Printf("%d:%d\n", stat.Uid, stat.Gid)
		return err
	}
	commands["mount"] = func(args []string) error { return syscall.Mount("tmpfs", args[0], "tmpfs", 0, "") }
	commands["run"] = func(args []string) error {
		child := exec.Command("/proc/self/exe", args...)
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		return child.Run()
	}
	commands["orphan"] = func(args []string) error {
		child := exec.Command("/proc/self/exe", args...)
		if err := child.Start(); err != nil {
			return err
		}
		fmt.Println(child.Process.Pid)
		return nil
	}
	commands["try-setuid"] = func([]string) error {
		program, err := os.ReadFile("/proc/self/exe")
		if err := errors.Join(err, os.WriteFile("/tmp/setuid", program, 0o755), os.Chmod("/tmp/setuid", os.ModeSetuid|0o755)); err != nil {
			return err
		}
		child := exec.Command("/tmp/setuid", "cat", "/proc/self/status")
		child.Stdout, child.SysProcAttr = os.Stdout, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 1000}}
		return child.Run()
	}
	commands["count"] = func(args []string) error {
		n, err := strconv.Atoi(args[0])
		var lines []byte
		for i := 1; i <= n; i++ {
			if lines = fmt.Appendf(lines, "%0100d\n", i); i == n || i%100 == 0 {
				fmt.Printf("%s", lines)
				lines = lines[:0]
			}
		}
		return err
	}
	commands["hear"] = func([]string) error {
		var word string
		_, err := fmt.Scanln(&word)
		for ; word == "" && !errors.Is(err, io.EOF); _, err = fmt.Scanln(&word) {
			fmt.Println("pardon?")
		}
		fmt.Println("heard", word)
		return err
	}
}
