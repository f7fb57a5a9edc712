package cluster

import (
	"context"
	"io"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/backup"
)

func (c *Cluster) snapshot(ctx context.Context, to io.Writer) error {
	revision, entries, err := c.API.Dump(ctx)
	if err != nil {
		return err
	}
	manifest := backup.Manifest{Revision: revision, Taken: c.Loop.Now()}
	if c.Charter != nil {
		manifest.Charter = c.Charter()
	}
	return backup.Write(to, manifest, entries)
}

// ScheduleSnapshots has this server save them, whichever leads.
func (c *Cluster) ScheduleSnapshots(schedule backup.Schedule) {
	c.Run("scheduled-snapshots", auth.Server, "kube-apiserver", schedule.Component(func(ctx context.Context, to io.Writer) error {
		if err := c.API.Barrier(ctx); err != nil {
			return err
		}
		return c.snapshot(ctx, to)
	}, func() { c.savedAt.Store(c.Loop.Now().Unix()) }))
}
