// Package testhost gives tests and benchmarks a private Linux host to run real containers on,
// an image to run there, and a registry to pull it from.
package testhost

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// Address is the test host's own, on eth0. Its /etc/resolv.conf names it too.
const Address = "192.0.2.10"

// stageVariable tells a re-executed program which part it plays.
const (
	stageVariable = "PROA_TESTHOST"
	stageInit     = "init"
	stageInside   = "inside"
)

// Main runs a package's tests and exits; call it from TestMain. As root on Linux they run
// on a private host, with its own network, mounts, hostname, processes, /run and cgroups.
// No packet leaves that host, and everything started there ends with it.
func Main(m *testing.M) {
	Init()
	if !Available() || os.Getenv(stageVariable) == stageInside {
		os.Exit(m.Run())
	}
	exit(Run(os.Args[1:]...))
}

// Available reports whether this process can make a private host.
func Available() bool { return supported && os.Geteuid() == 0 }

// Run runs this program again with other arguments, on a private host that ends with it,
// and returns its exit code. ISOLATED=1 in its environment tells scripts that they are on
// such a host. The program must call Init before anything else.
func Run(args ...string) (code int, err error) { return launch(args) }

// Init returns at once, except in the first process of a host that Run made.
func Init() {
	if os.Getenv(stageVariable) == stageInit {
		exit(beInit())
	}
}

func exit(code int, err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "test host:", err)
		code = 1
	}
	os.Exit(code)
}

// Require skips a test that is not on the private host, or fails it when CI=true.
func Require(t testing.TB) {
	t.Helper()
	const message = "needs root on Linux, to run on a private test host"
	switch {
	case os.Getenv(stageVariable) == stageInside:
	case Available():
		t.Fatal("this package's TestMain must call testhost.Main")
	case os.Getenv("CI") == "true":
		t.Fatal(message)
	default:
		t.Skip(message)
	}
}

// Prebuilt returns the path of a program in the directory that PROA_TEST_PROGRAMS names, for a
// machine without Go. If that is unset it returns "", and the program is to be built.
func Prebuilt(name string) string {
	if dir := os.Getenv("PROA_TEST_PROGRAMS"); dir != "" {
		return filepath.Join(dir, name)
	}
	return ""
}

// Patience stretches the time after which a test gives up by PROA_TEST_SLOWNESS, a whole
// number, for an emulated machine.
func Patience(usual time.Duration) time.Duration {
	factor, _ := strconv.Atoi(os.Getenv("PROA_TEST_SLOWNESS")) // Unset is as good as 1.
	return usual * time.Duration(max(factor, 1))
}
