// Package restore makes a data directory, and etcd if the cluster is to be there, hold a snapshot.
package restore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/moby/sys/atomicwriter"

	"github.com/proa-project/proa/internal/backup"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/durable"
	"github.com/proa-project/proa/internal/store/disk"
	"github.com/proa-project/proa/internal/store/etcd"
)

// Target is where a snapshot goes.
type Target struct {
	DataDir string
	// Etcd has no servers for the embedded store.
	Etcd etcd.Options
	// Force lets it take the place of a cluster.
	Force bool
	// Tell gets what the user should know of the cluster that was there.
	Tell func(string)
}

const forceHint = "add --force to put the snapshot in its place"

// Run changes nothing unless the snapshot has the cluster's keys and the target may be written.
func Run(ctx context.Context, snapshot *backup.Snapshot, to Target, now time.Time) error {
	keys, err := datadir.ImportKeys(snapshot.Keys)
	if err != nil {
		return fmt.Errorf("the snapshot has no keys that can be used, as one of a cluster without a data directory has not: %w", err)
	}
	if err := to.Etcd.Check(); err != nil {
		return err
	}
	dir, err := datadir.Create(to.DataDir)
	if err != nil {
		return err
	}
	unlock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	onEtcd, fresh := len(to.Etcd.Servers) > 0, !dir.Started() && !dir.Has(datadir.Store)
	switch {
	case dir.Joined():
		return fmt.Errorf("%s is that of a node: choose another --data-dir", dir.Root)
	case to.Force:
	case !fresh && !dir.Holds(keys):
		return fmt.Errorf("%s holds another cluster: choose another --data-dir, or %s", dir.Root, forceHint)
	case !onEtcd && dir.Has(datadir.Store):
		return fmt.Errorf("%s holds the cluster already: %s", dir.Root, forceHint)
	case !onEtcd && dir.Has(datadir.OnEtcd):
		return fmt.Errorf("%s has its cluster in etcd: give the --etcd-servers, or add --force to go back to the embedded store", dir.Root)
	}

	revision, built := max(snapshot.NextRevision(now), disk.Revision(dir.Path(datadir.Store))), dir.Path(".tmp-store")
	if onEtcd {
		err = intoEtcd(ctx, snapshot, keys, to, revision)
	} else if err = ifThere(os.Remove(built)); err == nil {
		defer func() { _ = os.Remove(built) }() // it is gone if all went well
		err = disk.Build(built, revision, snapshot.Each)
	}
	if err != nil {
		return err
	}

	if dir.Has(datadir.Store) || !fresh && !dir.Holds(keys) {
		aside, err := dir.SetAside(now.UTC().Format("20060102T150405Z"))
		if err != nil {
			return err
		}
		to.Tell("What was there is now in " + aside + ".")
	}
	if !onEtcd && dir.Has(datadir.OnEtcd) {
		to.Tell("The cluster in etcd is now another with the same keys: remove its other servers, and delete it there.")
	}
	// Until the last step the directory has no store, so after a crash nothing starts on half of it.
	steps := []func() error{
		func() error { return ifThere(os.Remove(dir.Path(datadir.Credential))) },
		func() error { return ifThere(os.Remove(dir.Path(datadir.OnEtcd))) },
		func() error { return atomicwriter.WriteFile(dir.Path(datadir.Addresses), snapshot.Addresses, 0o600) },
		func() error { return dir.Adopt(keys) },
	}
	if fresh && snapshot.NodeName != "" {
		steps = append(steps, func() error { return dir.Rename(snapshot.NodeName) })
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	if onEtcd {
		return atomicwriter.WriteFile(dir.Path(datadir.OnEtcd), nil, 0o600)
	}
	return durable.Rename(built, dir.Path(datadir.Store))
}

func ifThere(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func intoEtcd(ctx context.Context, snapshot *backup.Snapshot, keys datadir.Keys, to Target, revision int64) error {
	sealed, err := keys.Seal()
	if err != nil {
		return err
	}
	client, err := etcd.Dial(to.Etcd)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // every write has been answered
	err = client.Restore(ctx, revision, to.Force, map[etcd.Note][]byte{etcd.Keys: sealed, etcd.Addresses: snapshot.Addresses}, snapshot.Each)
	if errors.Is(err, etcd.ErrOccupied) {
		return fmt.Errorf("%w: choose another --etcd-prefix, or %s", err, forceHint)
	}
	return err
}
