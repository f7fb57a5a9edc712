//go:build unix

package nodepool

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAHookThatIsGivenUpEndsWithItsChildren(t *testing.T) {
	program := filepath.Join(t.TempDir(), "hook")
	if err := errors.Join(syscall.Mkfifo(program+".pipe", 0o600), os.WriteFile(program, []byte("#!/bin/sh\n(sleep 20; echo made) >$0.pipe &\nwait\n"), 0o700)); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { _ = hook(program).Add(ctx, &corev1.Node{}) }()
	pipe, err := os.Open(program + ".pipe") // returns once the child runs
	if cancel(); err != nil {
		t.Fatal(err)
	}
	if said, err := io.ReadAll(pipe); len(said) > 0 || errors.Join(err, pipe.Close()) != nil {
		t.Errorf("got %q, %v", said, err)
	}
}
