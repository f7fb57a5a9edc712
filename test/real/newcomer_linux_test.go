package real

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/proa-project/proa/internal/testhost"
)

func TestSudoMakeLeavesBinToTheUser(t *testing.T) {
	testhost.Require(t)
	clone := t.TempDir()
	if err := os.Mkdir(filepath.Join(clone, "bin"), 0o755); err != nil {
		t.Fatal(err)
	}
	build := exec.Command("make", "-C", clone, "-f", must(filepath.Abs("../../Makefile")), "build", "GO=/bin/true")
	build.Env = append(os.Environ(), "SUDO_UID=1234", "SUDO_GID=1234")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if owner := must(os.Stat(filepath.Join(clone, "bin"))).Sys().(*syscall.Stat_t).Uid; owner != 1234 {
		t.Errorf("bin belongs to %d", owner)
	}
}

func TestKubectlNeedsNoClusterToTellItsVersionOrComplete(t *testing.T) {
	testhost.Require(t)
	user := plainUser(t)
	if err := os.WriteFile("/run/home/kubectl", []byte("#!/bin/sh\necho \"$* $KUBECONFIG\"; echo :4\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	for command, want := range map[string]string{
		"kubectl version --client":   "version --client /dev/null\n",
		"__complete kubectl get --o": "__complete get --o /dev/null\n",
	} {
		if got, err := user(strings.Fields(command)...).Output(); !strings.HasPrefix(string(got), want) {
			t.Errorf("%s gave %q, %v", command, got, err)
		}
	}
}
