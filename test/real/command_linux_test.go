package real

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/proa-project/proa/internal/testhost"
)

func refused(t *testing.T, command *exec.Cmd, cause, cure string) {
	t.Helper()
	output, err := command.CombinedOutput()
	said := string(output)
	if err == nil || strings.Count(said, "\n") != 1 || !strings.Contains(said, cause) || !strings.Contains(said, cure) {
		t.Errorf("%v: got %v, %q; want one line with %q and %q", command.Args[1:], err, said, cause, cure)
	}
}

func TestUpRefusesInOneLine(t *testing.T) {
	busy := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = busy.Close() }()
	port := strconv.Itoa(busy.Addr().(*net.TCPAddr).Port)
	for _, mode := range []string{"--detach=true", "--detach=false"} {
		c := newCluster(t)
		up := func(args ...string) *exec.Cmd {
			return c.command(append([]string{"up", mode, "--sim-nodes", "1", "--port", "0"}, args...)...)
		}
		refused(t, up("--port", port), "port "+port+" is in use", "--port")
		refused(t, up("--disable", "gravity"), `"gravity"`, "choose from controllers")
		refused(t, up("--sim-nodes", "-1"), "-1 simulated nodes", "choose from")
		refused(t, up("--data-dir", "."), "holds other files", "--data-dir")

		c.up("--sim-nodes", "1")
		refused(t, up(), "is in use by another Proa", "proa down")
		c.run("down")
		if output, err := c.try("status"); err == nil || !strings.Contains(output, "is not running") {
			t.Errorf("status after down: %v, %q", err, output)
		}

		identity := filepath.Join(c.dir, "cluster.json")
		c.check(os.WriteFile(identity, []byte(`{"format": 99, "id": ["new"]}`), 0o600))
		refused(t, up(), "has data format 99", "upgrade Proa")
		refused(t, c.command("down", "--purge"), "has data format 99", "upgrade Proa")
	}
}

func TestUpNamesAMissingRuntimeAndLoadRefusesACorruptArchive(t *testing.T) {
	testhost.Require(t)
	c := newCluster(t)
	up := c.command("up")
	up.Env = append(up.Env, "PATH=/nowhere")
	refused(t, up, "crun", "install")

	archive := testhost.Archive(t, appImage)
	c.check(os.Truncate(archive, must(os.Stat(archive)).Size()/2))
	refused(t, c.command("image", "load", archive), archive, "")
}

func TestPurgeKeepsFilesThatAreNotProas(t *testing.T) {
	c := newCluster(t)
	c.up("--sim-nodes", "1")
	c.check(os.WriteFile(filepath.Join(c.dir, "notes.txt"), nil, 0o600))
	c.run("down", "--purge")
	if left := must(os.ReadDir(c.dir)); len(left) != 1 || left[0].Name() != "notes.txt" {
		t.Errorf("left: %v", left)
	}
}

func TestTheRealNodeOfAnEarlierStartIsNotReady(t *testing.T) {
	testhost.Require(t)
	c := newCluster(t)
	c.up("--nodes", "1", "--sim-nodes", "3")
	c.run("down")
	c.up("--sim-nodes", "1")
	if status := c.run("status"); !strings.Contains(status, "1 NotReady, 1 Ready") {
		t.Errorf("status says:\n%s", status)
	}
}

func TestTheUsersOwnKubeconfigChangesOnlyWhenAsked(t *testing.T) {
	home := t.TempDir()
	must(program())
	t.Setenv("HOME", home)
	path := filepath.Join(home, ".kube", "config")
	const theirs = "\ufeff# mine\r\napiVersion: v1\r\nkind: Config\r\ncurrent-context: work\r\ncontexts: [{name: work, context: {cluster: work}}]\r\n"
	c := newCluster(t)
	c.check(errors.Join(os.Mkdir(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(theirs), 0o600)))
	c.up("--sim-nodes", "1")
	if printed := c.run("kubeconfig"); !strings.Contains(printed, c.config.Host) || string(must(os.ReadFile(path))) != theirs {
		t.Errorf("it printed %q, or changed the user's file", printed)
	}
	c.run("kubeconfig", "--merge")
	if merged := must(clientcmd.LoadFromFile(path)); merged.CurrentContext != "proa" || merged.Contexts["work"] == nil {
		t.Errorf("merged into %+v", merged)
	}
}

// plainUser runs proa as a user without rights, whose kubectl prints the kubeconfig that it is given.
func plainUser(t *testing.T) func(args ...string) *exec.Cmd {
	const home = "/run/home"
	err := errors.Join(os.Mkdir(home, 0o755), os.Chown(home, 1234, 1234),
		os.WriteFile(home+"/kubectl", []byte("#!/bin/sh\necho \"$*\"; exec cat \"$KUBECONFIG\"\n"), 0o755))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	return func(args ...string) *exec.Cmd {
		command := exec.Command(must(program()), args...)
		command.Dir, command.Env = home, []string{"HOME=" + home, "PATH=" + home + ":/usr/bin:/bin"}
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 1234, Gid: 1234}}
		return command
	}
}

func TestAfterSudoUpTheInvokingUserHasTheCluster(t *testing.T) {
	testhost.Require(t)
	user := plainUser(t)
	c := newCluster(t)
	// The default directory must be this test's own.
	c.check(syscall.Mount(t.TempDir(), "/var/lib", "", syscall.MS_BIND, ""))
	t.Cleanup(func() { _ = syscall.Unmount("/var/lib", syscall.MNT_DETACH) })
	c.check(os.Chmod("/var/lib", 0o755))
	sudo := func(args ...string) {
		command := exec.Command(must(program()), args...)
		command.Env = append(os.Environ(), "SUDO_UID=1234", "SUDO_GID=1234")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	sudo("up", "--detach")
	defer sudo("down", "--purge")

	if got := string(must(user("kubectl", "get", "pods").Output())); !strings.HasPrefix(got, "get pods\n") || !strings.Contains(got, "https://127.0.0.1:6443") {
		t.Errorf("kubectl got %q", got)
	}
	if got := string(must(user("status").Output())); !strings.Contains(got, "1 Ready") {
		t.Errorf("status says %q", got)
	}
	refused(t, user("down"), "belongs to another user", "sudo")
	for _, entry := range must(os.ReadDir("/var/lib/proa")) {
		if mode := must(entry.Info()).Mode(); mode.Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", entry.Name(), mode)
		}
	}
}

func TestWithoutRootTheNodesAreSimulated(t *testing.T) {
	testhost.Require(t)
	user := plainUser(t)
	refused(t, user("up", "--nodes", "1"), "root", "sudo")
	banner := string(must(user("up", "--detach").Output()))
	defer func() { must(user("down", "--purge").Output()) }()
	for _, want := range []string{"Without root", "3 simulated nodes", "/run/home/.local/share/proa/kubeconfig", "kubectl get nodes"} {
		if !strings.Contains(banner, want) {
			t.Errorf("up did not say %q:\n%s", want, banner)
		}
	}
}

func TestUpWarnsOfAForgottenFlag(t *testing.T) {
	c := newCluster(t)
	c.up("--sim-nodes", "1", "--authorization-mode", "Node,RBAC")
	for _, warnings := range []int{1, 0} {
		c.run("down")
		if said := c.up("--sim-nodes", "1"); strings.Count(said, "the last start had --authorization-mode, and") != warnings {
			t.Errorf("want %d warnings in:\n%s", warnings, said)
		}
	}
}
