package proa

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/moby/sys/atomicwriter"

	"github.com/proa-project/proa/internal/backup"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/settings"
	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/store/disk"
	"github.com/proa-project/proa/internal/store/etcd"
)

// openStorage gives the cluster its backend, and on etcd the keys that the other servers have.
// It refuses to start empty where a cluster has been, since the node would take that one's Pods
// for deleted, and remove their volumes.
func (c *Cluster) openStorage(ctx context.Context, options Options, storage settings.Storage) (store.Backend, error) {
	switch {
	case storage.OnEtcd() && (c.dir == nil || options.InMemory):
		return nil, errors.New("--etcd-servers needs a data directory, and cannot go with --in-memory")
	case c.dir == nil:
		return store.Memory(), nil
	case options.InMemory && options.Nodes > 0 && (c.dir.Has(datadir.Store) || c.dir.Has(datadir.OnEtcd)):
		return nil, fmt.Errorf("%s holds a stored cluster, whose Pods would lose their volumes: leave out --in-memory, or choose another --data-dir", c.dir.Root)
	case options.InMemory:
		return store.Memory(), nil
	case storage.OnEtcd() && c.dir.Has(datadir.Store):
		return nil, fmt.Errorf("%s has its cluster in %s: move it to etcd with `proa snapshot save` and `proa snapshot restore --etcd-servers`, or choose another --data-dir", c.dir.Root, datadir.Store)
	case storage.OnEtcd():
		client, err := etcd.Dial(storage.Etcd)
		if err != nil {
			return nil, err
		}
		if err := c.shareKeys(ctx, client, storage.Token); err != nil {
			return nil, errors.Join(err, client.Close())
		}
		c.etcd = etcd.Open(client, c.log)
		return c.etcd, nil
	case c.dir.Has(datadir.OnEtcd):
		return nil, fmt.Errorf("%s has its cluster in etcd: give the --etcd-servers, or choose another --data-dir", c.dir.Root)
	}
	path := c.dir.Path(datadir.Store)
	if info, err := os.Stat(path); c.dir.Started() && (os.IsNotExist(err) || err == nil && info.Size() == 0) {
		return nil, fmt.Errorf("%s is missing or empty: bring the cluster back with `proa snapshot restore --force`, or start afresh after `proa down --purge`", path)
	}
	return disk.Open(path)
}

// shareKeys has the first server seal its keys into etcd, and each later one take them from there.
func (c *Cluster) shareKeys(ctx context.Context, client *etcd.Client, token string) error {
	own, err := c.dir.Keys()
	if err != nil {
		return err
	}
	sealed, err := client.Read(ctx, etcd.Keys)
	switch {
	case !errors.Is(err, etcd.ErrEmpty):
	case c.dir.Started():
		return fmt.Errorf("%w, though this server has had one: check --etcd-servers and --etcd-prefix, bring it back with `proa snapshot restore`, or start afresh after `proa down --purge`", err)
	case token != "":
		return fmt.Errorf("%w: start the first server without a token", err)
	default:
		if sealed, err = own.Seal(); err == nil {
			err = client.Found(ctx, sealed)
		}
		if err == nil {
			sealed, err = client.Read(ctx, etcd.Keys) // another may have come first
		}
	}
	if err != nil {
		return err
	}
	if _, err := datadir.Unseal(sealed, own.ServerToken()); err != nil {
		switch {
		case c.dir.Started():
			return fmt.Errorf("%v holds another cluster than %s: check --etcd-servers and --etcd-prefix, or join it afresh after `proa down --purge`", client, c.dir.Root)
		case token == "":
			return fmt.Errorf("%v holds a cluster: to be one of its servers, give the --token that `proa token server` prints on another", client)
		}
		shared, err := datadir.Unseal(sealed, token)
		if err != nil {
			return err
		}
		if err := c.dir.Adopt(shared); err != nil {
			return err
		}
	}
	if c.dir.Has(datadir.OnEtcd) {
		return nil
	}
	return atomicwriter.WriteFile(c.dir.Path(datadir.OnEtcd), nil, 0o600)
}

// peer returns nil unless other servers may share the cluster.
func (c *Cluster) peer(storage settings.Storage) *cluster.Peer {
	if c.etcd == nil {
		return nil
	}
	return &cluster.Peer{Name: c.dir.NodeName + "-" + c.dir.ID, LeaseDuration: storage.LeaseDuration}
}

func (c *Cluster) charter() backup.Charter {
	charter := backup.Charter{Keys: c.keys.Export(), Addresses: lasting(c.ranges)}
	if c.dir != nil && c.etcd == nil {
		charter.NodeName = c.dir.NodeName
	}
	return charter
}

func (c *Cluster) scheduleSnapshots(schedule backup.Schedule) error {
	switch {
	case schedule.When == "":
		return nil
	case c.dir == nil:
		return errors.New("--snapshot-schedule needs a data directory")
	case schedule.Dir == "":
		schedule.Dir = c.dir.Path(datadir.Snapshots)
	}
	if err := os.MkdirAll(schedule.Dir, 0o700); err != nil {
		return fmt.Errorf("--snapshot-dir: %w", err)
	}
	c.parts.ScheduleSnapshots(schedule)
	return nil
}

// Failed receives once if the cluster can serve no more, as when its etcd has been restored under
// it. Close it then, and start another. Without etcd it never receives.
func (c *Cluster) Failed() <-chan error {
	if c.etcd == nil {
		return nil
	}
	return c.etcd.Failed()
}
