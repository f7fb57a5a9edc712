package oci

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const specFile = "config.json"

// engineDir holds the containers' specifications and the engine's copies of them. It is in
// memory, since their variables may be Secrets.
func (r *Runtime) engineDir() string { return filepath.Join(r.config.Dir, "engine") }

func (r *Runtime) specDir(c *container) string { return filepath.Join(r.engineDir(), "spec-"+c.id) }

func (r *Runtime) mountEngineDir() error {
	dir := r.engineDir()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if mounted, err := mountinfo.Mounted(dir); mounted || err != nil {
		return err
	}
	if err := mount("tmpfs", dir, "tmpfs", 0, "mode=700,noswap"); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return mount("tmpfs", dir, "tmpfs", 0, "mode=700") // before Linux 6.4
}

func (r *Runtime) writeSpec(c *container, config *specs.Spec) error {
	return cmp.Or(os.Mkdir(r.specDir(c), 0o700), writeRecord(filepath.Join(r.specDir(c), specFile), config))
}
