package oci

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"sync"

	"github.com/proa-project/proa/internal/runtime/cgroup"
)

// cgroups places a node's containers: each in its own group, in the node's, in the one that
// Proa first started in.
type cgroups struct {
	file, name    string
	base, current cgroup.Group

	mu       sync.Mutex
	prepared bool
}

func openCgroups(config Config) (*cgroups, error) {
	name := "proa-" + config.ID
	if config.ID == "" || path.Base(name) != name {
		return nil, fmt.Errorf("%q cannot name a cgroup", config.ID)
	}
	current, err := cgroup.Current()
	if err != nil {
		return nil, err
	}
	c := &cgroups{file: filepath.Join(config.Dir, "cgroup.json"), name: name, current: current}
	if !readRecord(c.file, &c.base) {
		c.base = current
	}
	return c, nil
}

// settle keeps the recorded base for as long as anything of ours is in it.
func (c *cgroups) settle(supervised bool) error {
	if supervised || c.node().Exists() {
		return nil
	}
	c.base = c.current
	return writeRecord(c.file, c.base)
}

func (c *cgroups) node() cgroup.Group { return c.base.Child(c.name) }

func (c *cgroups) container(of *container) cgroup.Group { return c.node().Child(of.id) }

// specPath is a container's cgroupsPath. On v1 the base may differ between hierarchies, so
// the path is relative to the supervisor's place.
func (c *cgroups) specPath(of *container) string {
	if c.base.Unified() {
		return c.container(of)[0].Path
	}
	return path.Join(c.name, of.id)
}

// place puts a new supervisor where specPath needs it.
func (c *cgroups) place(pid int) error {
	if c.base.Unified() || reflect.DeepEqual(c.base, c.current) {
		return nil
	}
	return c.base.Add(pid)
}

// prepare makes the node's group, for the first container.
func (c *cgroups) prepare() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.prepared {
		return nil
	}
	err := errors.Join(c.node().Create(), c.base.Delegate(), c.node().Delegate())
	c.prepared = err == nil
	return err
}

func (c *cgroups) remove() error {
	if err := errors.Join(c.node().Remove(), c.base.Release()); err != nil {
		return err
	}
	return os.RemoveAll(c.file)
}
