// Package datadir is the layout of a data directory, and the lock that gives it one user
// at a time.
package datadir

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/moby/sys/atomicwriter"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-project/proa/internal/durable"
)

// Format is the version of the layout.
const Format = 1

// The entries of a data directory.
const (
	Kubeconfig = "kubeconfig"
	Store      = "store.db"
	Images     = "images"
	Runtime    = "runtime"
	Volumes    = "volumes"
	Network    = "network"
	Log        = "proa.log"
	Process    = "process.json"
	Flags      = "last-flags"
	Pulls      = "pulls"
	// Disks has the built-in volumes and snapshots, and Kubelet is what drivers take for the kubelet's directory.
	Disks   = "disks"
	Kubelet = "kubelet"
	// Paused names the Pods that wait for a copy of a disk.
	Paused = "paused"
	// CRI has the records of Pods on a CRI runtime. It is a part of Runtime.
	CRI = Runtime + "/cri"
	// Replaced has a data directory for each cluster that a restore took the place of.
	Replaced = "replaced"
	// OnEtcd is empty, and says that the objects are in etcd.
	OnEtcd = "on-etcd"
	// Snapshots, Handlers, Logins and Registries are the administrator's own, so a purge leaves them.
	Snapshots  = "snapshots"
	Handlers   = "handlers"
	Logins     = "config.json"
	Registries = "certs.d"

	// Addresses is the plan of the first start.
	Addresses = "addresses.json"
	// Nodes and Hub are for several nodes on this machine.
	Nodes = "nodes"
	Hub   = "hub"
	// Credential is for a node that has joined a cluster elsewhere.
	Credential = "credential.json"

	identityFile = "cluster.json"
	lockFile     = "lock"
)

var entries = []string{Kubeconfig, Store, Replaced, OnEtcd, Images, Runtime, Volumes, Disks, Kubelet, Paused, Network, Log, Process, Flags, Pulls, Addresses, Nodes, Hub, Credential, identityFile, lockFile}

// The reasons why a directory cannot be had.
var (
	ErrNoCluster = errors.New("there is no cluster")
	ErrInUse     = errors.New("is in use by another Proa")
)

// Dir is a data directory that this version can read.
type Dir struct {
	Root string
	identity
}

// identity is written once, in one step, and makes a directory a cluster's.
type identity struct {
	Format int `json:"format"`
	// ID tells this cluster's links, rules and cgroups from those of others on the host.
	ID string `json:"id"`
	// NodeName outlasts a change of the host's name.
	NodeName string `json:"nodeName"`
	secrets
}

// Path returns where one of the entries is.
func (d *Dir) Path(entry string) string { return filepath.Join(d.Root, entry) }

// Has reports whether one of the entries is there, and not known to be missing.
func (d *Dir) Has(entry string) bool {
	_, err := os.Lstat(d.Path(entry))
	return !errors.Is(err, fs.ErrNotExist)
}

// Started reports whether a cluster has been stored under this directory's keys.
func (d *Dir) Started() bool { return d.Has(Addresses) }

// Joined reports whether the directory is that of `proa node`. A server on etcd has a credential too.
func (d *Dir) Joined() bool { return d.Has(Credential) && !d.Has(OnEtcd) }

// Node returns the part that one of several nodes has for itself.
func (d *Dir) Node(name string) *Dir {
	id := sha256.Sum256([]byte(d.ID + "/" + name))
	return &Dir{Root: filepath.Join(d.Root, Nodes, name), identity: identity{Format: d.Format, ID: hex.EncodeToString(id[:3]), NodeName: name}}
}

// NodeNames names the nodes that have such a part.
func (d *Dir) NodeNames() (names []string) {
	entries, _ := os.ReadDir(d.Path(Nodes)) // there may be none
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Open returns the cluster at root, or an error that wraps ErrNoCluster.
func Open(root string) (*Dir, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	d := &Dir{Root: root}
	data, err := os.ReadFile(d.Path(identityFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w in %s", ErrNoCluster, root)
	case err != nil:
		return nil, explain(root, err)
	}
	err = json.Unmarshal(data, &d.identity)
	switch {
	case d.Format > Format:
		return nil, fmt.Errorf("%s has data format %d, and this Proa reads up to %d: upgrade Proa, or choose another --data-dir", root, d.Format, Format)
	case err != nil || d.Format < 1 || d.ID == "":
		return nil, fmt.Errorf("%s is damaged: restore it from a backup, or choose another --data-dir", d.Path(identityFile))
	}
	return d, nil
}

func explain(root string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s belongs to another user: run this with sudo, or choose another --data-dir", root)
	}
	return err
}

// Create is Open, but starts a cluster in a directory that is missing or empty.
func Create(root string) (*Dir, error) {
	if d, err := Open(root); !errors.Is(err, ErrNoCluster) {
		return d, err
	}
	found, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, explain(root, err)
	}
	for _, entry := range found {
		if name := entry.Name(); !slices.Contains([]string{lockFile, "lost+found", Snapshots, Logins, Registries, Handlers}, name) && !isTemporary(name) {
			return nil, fmt.Errorf("%s holds other files, such as %s: choose an empty or new --data-dir", root, name)
		}
	}
	// Others may pass through, to a kubeconfig that was given to them. All else inside is private.
	if err := errors.Join(os.MkdirAll(root, 0o711), os.Chmod(root, 0o711)); err != nil {
		return nil, explain(root, err)
	}
	release, err := (&Dir{Root: root}).Lock()
	if err != nil {
		return nil, err
	}
	defer release()
	if d, err := Open(root); !errors.Is(err, ErrNoCluster) {
		return d, err
	}
	if err := writeIdentity(filepath.Join(root, identityFile)); err != nil {
		return nil, err
	}
	return Open(root)
}

// isTemporary recognizes what a crash in the middle of an atomic write leaves.
func isTemporary(name string) bool { return strings.HasPrefix(name, ".tmp-") }

func writeIdentity(path string) error {
	keys, err := newSecrets()
	if err != nil {
		return err
	}
	var id [3]byte
	_, _ = rand.Read(id[:]) // never fails
	host, _ := os.Hostname()
	if host = strings.ToLower(host); CheckNodeName(host) != nil {
		host = "proa"
	}
	return identity{Format: Format, ID: hex.EncodeToString(id[:]), NodeName: host, secrets: keys}.write(path)
}

func (i identity) write(path string) error {
	data, err := json.MarshalIndent(i, "", "  ")
	if err != nil {
		return err
	}
	if err := atomicwriter.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	return durable.SyncDir(filepath.Dir(path))
}

// CheckNodeName refuses what cannot be both a Node's name and a label's value.
func CheckNodeName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > validation.LabelValueMaxLength {
		return fmt.Errorf("--node-name: %q is not a DNS name in lower case of at most 63 characters", name)
	}
	return nil
}

// SetAside moves the store into a data directory of its own, with the keys and ranges as they are, and returns its path.
func (d *Dir) SetAside(name string) (path string, err error) {
	if err := os.MkdirAll(d.Path(Replaced), 0o700); err != nil {
		return "", err
	}
	aside := &Dir{}
	if aside.Root, err = os.MkdirTemp(d.Path(Replaced), name+"-"); err != nil {
		return "", err
	}
	err = d.write(aside.Path(identityFile))
	if plan, missing := os.ReadFile(d.Path(Addresses)); missing == nil {
		err = errors.Join(err, os.WriteFile(aside.Path(Addresses), plan, 0o600))
	}
	if err == nil && d.Has(Store) {
		err = durable.Rename(d.Path(Store), aside.Path(Store))
	}
	return aside.Root, err
}

// Rename gives the node another name.
func (d *Dir) Rename(nodeName string) error {
	d.NodeName = nodeName
	return d.write(d.Path(identityFile))
}

// Lock takes the directory for this process, or fails with an error that wraps ErrInUse.
func (d *Dir) Lock() (release func(), err error) {
	lock := flock.New(d.Path(lockFile))
	switch taken, err := lock.TryLock(); {
	case err != nil:
		return nil, explain(d.Root, err)
	case !taken:
		return nil, fmt.Errorf("%s %w: stop it with `proa down`, or choose another --data-dir", d.Root, ErrInUse)
	}
	// The process that an earlier holder announced is gone, and its number may be another's by now.
	if err := os.Remove(d.Path(Process)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, lock.Close())
	}
	return func() { _ = lock.Close() }, nil // the lock ends with the file either way
}
