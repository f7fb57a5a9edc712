package cluster

import (
	"context"
	"errors"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/controller/localstorage"
	"github.com/proa-project/proa/internal/controller/snapshot"
	"github.com/proa-project/proa/internal/node/disks"
)

// storageManager is the field manager of what the built-in storage makes.
const storageManager = "proa-local-storage"

// runStorageParts starts the add-ons for storage, which are of no use without the controllers.
func (c *Cluster) runStorageParts(ctx context.Context) error {
	if !c.Enabled(Controllers) {
		return nil
	}
	if c.Enabled(Snapshots) {
		c.Lead("snapshot-controller", auth.Controller("snapshot-controller"), "snapshot-controller", snapshot.Run)
	}
	if !c.Enabled(Storage) {
		if err := c.RemoveLeftovers(ctx, storageManager); err != nil {
			return err
		}
	}
	c.Lead(Storage, auth.Controller(Storage), storageManager, localstorage.Component(func(ctx context.Context, node string, order disks.Order) error {
		handler := c.nodeHandler(node)
		if handler == nil {
			return errors.New("it is not running")
		}
		return disks.Send(ctx, handler, order)
	}, c.Enabled(Storage)))
	return nil
}
