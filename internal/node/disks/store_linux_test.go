package disks

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m) }

func TestACopyThatCannotFitIsNotBegun(t *testing.T) {
	testhost.Require(t)
	s := &Store{Dir: t.TempDir()} // it would panic on pausing anyone
	if err := unix.Mount("tmpfs", s.Dir, "tmpfs", 0, "size=3m"); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Unmount(s.Dir, 0) }()
	if err := errors.Join(s.Obey(t.Context(), Order{Name: "big"}), os.WriteFile(filepath.Join(s.Dir, "big", "file"), make([]byte, 2<<20), 0o600)); err != nil {
		t.Fatal(err)
	}
	if err := s.Obey(t.Context(), Order{Name: "copy", From: "big"}); err == nil || !strings.Contains(err.Error(), "takes 2 MiB") {
		t.Errorf("got %v", err)
	}
}
