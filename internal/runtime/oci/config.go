// Package oci runs Pods with crun or runc, overlayfs and a supervisor.
//
// All that it knows is in its directory, so that a later Proa can adopt what an earlier
// one left, however that ended:
//
//	cgroup.json                      the cgroup that everything is nested under
//	engine/                          crun's or runc's own state
//	pods/UID/sandbox.json            the Pod's name
//	pods/UID/shared/                 a tmpfs: namespaces, /dev/shm and, last, the addresses
//	pods/UID/containers/ID/          the container's record and result
//	pods/UID/containers/ID/bundle/   its root and specification, until it ends
//	pods/UID/logs/                   the Pod's logs, between Shutdown and New
//	made.json                        the host's directories that were made for logs
//
// A record is written before the things it describes are made, and shared/ and bundle/ are
// removed only after they are undone. Nothing is synced: no Pod survives a power cut, and a
// record that did not survive either is dropped.
package oci

import (
	"log/slog"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/image"
)

// Config describes one node's runtime.
type Config struct {
	// Dir holds the records and writable layers. Only one Runtime may use it at a time.
	Dir string
	// ID is short, and tells this node's cgroups from those of others on the host.
	ID string
	// HandlerDir may hold programs with runc's command line. Each is a RuntimeClass handler by its name.
	HandlerDir string
	// Images may be nil for Shutdown.
	Images  *image.Store
	Network runtime.Network
	// Locate, if set, says where a path that a CDI file names is on this node.
	Locate func(path string) (string, error)
	// Settings may be zero for Shutdown. Without a LogDir, logs are kept in Dir.
	runtime.Settings
	// Log may be nil.
	Log *slog.Logger
}
