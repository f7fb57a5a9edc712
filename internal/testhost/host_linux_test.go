package testhost

import (
	"net"
	"os"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/proa-project/proa/internal/runtime/cgroup"
)

func TestMain(m *testing.M) { Main(m) }

func TestHostIsPrivate(t *testing.T) {
	Require(t)
	if name, _ := os.Hostname(); name != hostname || os.Getppid() != 1 {
		t.Errorf("hostname %q, parent %d", name, os.Getppid())
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	if !slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Name == "deadend" }) {
		t.Errorf("interfaces: %v", interfaces)
	}
	group, err := cgroup.Current()
	if err != nil {
		t.Fatal(err)
	}
	for _, dir := range group {
		if dir.Path != "/" {
			t.Errorf("%s shows more than the host's own cgroups: we are in %s", dir.Mount, dir.Path)
		}
	}
}

func TestArchiveHoldsTheImage(t *testing.T) {
	image, err := tarball.ImageFromPath(Archive(t, "images.test/app:1", "images.test/app:2"), nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := validate.Image(image); err != nil {
		t.Error(err)
	}
}
