package oci

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/runtime/meter"
	"github.com/proa-project/proa/internal/runtime/qos"
)

// cgroups places a node's containers: each in its own group, in the node's tree, in the group
// that Proa first started in.
type cgroups struct {
	file, name    string
	base, current cgroup.Group
	settings      runtime.Settings
	tree          *qos.Tree
	meter         meter.Meter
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
	c := &cgroups{file: filepath.Join(config.Dir, "cgroup.json"), name: name, current: current, settings: config.Settings}
	if !readRecord(c.file, &c.base) {
		c.base = current
	}
	c.tree = qos.NewTree(c.base, name, c.settings)
	return c, nil
}

// settle keeps the recorded base for as long as anything of ours is in it.
func (c *cgroups) settle(supervised bool) error {
	if c.node().Exists() {
		return c.tree.Prepare()
	}
	if supervised {
		return nil
	}
	c.base, c.tree = c.current, qos.NewTree(c.current, c.name, c.settings)
	return writeRecord(c.file, c.base)
}

func (c *cgroups) node() cgroup.Group { return c.tree.Root }

func (c *cgroups) pod(of *sandbox) cgroup.Group { return c.tree.Group(of.uid, of.QOS) }

func (c *cgroups) container(of *container) cgroup.Group { return c.pod(of.sandbox).Child(of.id) }

// specPath is a container's cgroupsPath. On v1 the base may differ between hierarchies, so
// the path is relative to the supervisor's place.
func (c *cgroups) specPath(of *container) string {
	if c.base.Unified() {
		return c.container(of)[0].Path
	}
	return path.Join(c.name, qos.Path(of.sandbox.uid, of.sandbox.QOS), of.id)
}

// place puts a new supervisor where specPath needs it.
func (c *cgroups) place(pid int) error {
	if c.base.Unified() || reflect.DeepEqual(c.base, c.current) {
		return nil
	}
	return c.base.Add(pid)
}

func (c *cgroups) remove() error {
	if err := c.tree.Remove(); err != nil {
		return err
	}
	return os.RemoveAll(c.file)
}

// Cgroup returns the group of a Pod's processes, or nil if it has none.
func (r *Runtime) Cgroup(pod types.UID) cgroup.Group {
	if s, running := r.sandbox(pod); running != nil {
		return r.cgroups.pod(s)
	}
	return nil
}
