// Package csi mounts the volumes that drivers provide: those of CSI drivers, and by the same steps
// NFS shares, local volumes and the built-in ones.
package csi

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

// The drivers that are part of the node. No CSI driver can have such a name.
const (
	NFS   = "kubernetes.io/nfs"
	Local = "kubernetes.io/local-volume"
)

// Identity is all that is needed to take a volume away again. It is kept on disk, under the
// kubelet's names where that has any, since some drivers read them.
type Identity struct {
	Driver string `json:"driverName"`
	Handle string `json:"volumeHandle"`
	// Name is that of the PersistentVolume, or of the Pod's own volume.
	Name  string `json:"specVolID"`
	Block bool   `json:"block,omitempty"`
	// Lifecycle is "Ephemeral" for one that its driver makes for the Pod, and otherwise "Persistent".
	Lifecycle string `json:"volumeLifecycleMode"`
	// Attached says that it is listed in the Node while in use.
	Attached bool `json:"attached,omitempty"`
}

// Volume is what a driver is told of one Pod's use of a volume.
type Volume struct {
	Identity
	ReadOnly     bool
	FSType       string
	MountOptions []string
	AccessMode   corev1.PersistentVolumeAccessMode
	// Attributes go to every call. PodAttributes are added when it is published.
	Attributes, PodAttributes                   map[string]string
	AttachContext                               map[string]string
	StageSecrets, PublishSecrets, ExpandSecrets map[string]string

	// Group is the Pod's fsGroup. Regroup has the node give it the files, unless the driver can.
	Group   *int64
	Regroup bool
	// OnRootMismatch lets the top directory stand for all.
	OnRootMismatch bool
}

// Places are where a volume is mounted on the host: once for the node, and once for each Pod.
type Places struct{ Staging, Target string }

// Driver is one kind of volume. Each call can be repeated, and those for one volume come one at a time.
type Driver interface {
	// Publish stages the volume if need be, and returns the path that containers are to get.
	Publish(ctx context.Context, v *Volume, at Places) (path string, err error)
	// Expand grows what is published to the volume's new size.
	Expand(ctx context.Context, v *Volume, at Places, bytes int64) error
	// Unpublish undoes Publish, and with last the staging too.
	Unpublish(ctx context.Context, v Identity, at Places, last bool) error
}

// StagingError is a failure to mount a volume for the node, as against for a Pod.
type StagingError struct{ error }
