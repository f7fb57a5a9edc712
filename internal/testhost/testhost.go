// Package testhost gives tests a private Linux host to run real containers on, an image to
// run there, and a registry to pull it from.
package testhost

import (
	"os"
	"testing"
)

// Address is the test host's own, on eth0. Its /etc/resolv.conf names it too.
const Address = "192.0.2.10"

// stageVariable tells a re-executed test binary which part it plays.
const (
	stageVariable = "PROA_TESTHOST"
	stageInit     = "init"
	stageTests    = "tests"
)

// Main runs a package's tests and exits; call it from TestMain. As root on Linux they run
// on a private host, with its own network, mounts, hostname, processes, /run and cgroups.
// No packet leaves that host, and everything started there ends with it.
func Main(m *testing.M) {
	os.Exit(run(m))
}

// Require skips a test that is not on the private host, or fails it when CI=true.
func Require(t testing.TB) {
	t.Helper()
	const message = "needs root on Linux, to run on a private test host"
	switch {
	case os.Getenv(stageVariable) == stageTests:
	case os.Geteuid() == 0 && supported:
		t.Fatal("this package's TestMain must call testhost.Main")
	case os.Getenv("CI") == "true":
		t.Fatal(message)
	default:
		t.Skip(message)
	}
}
