package admission

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

// gap is a field that Proa accepts and does not act on. docs/compatibility.md lists each.
type gap[T any] struct {
	field string
	// instead says what happens, if that is more than nothing.
	instead string
	usedBy  func(*T) bool
}

var podGaps = []gap[corev1.PodSpec]{
	{"securityContext.seLinuxOptions", "", func(s *corev1.PodSpec) bool {
		return s.SecurityContext != nil && s.SecurityContext.SELinuxOptions != nil
	}},
	{"volumes[]", "a Pod does not start with a volume of type " + unmountable, func(s *corev1.PodSpec) bool {
		return slices.ContainsFunc(s.Volumes, func(v corev1.Volume) bool {
			return v.ISCSI != nil || v.FC != nil || v.FlexVolume != nil || v.GitRepo != nil || v.RBD != nil || v.CephFS != nil || v.Glusterfs != nil ||
				v.Flocker != nil || v.Quobyte != nil || v.PhotonPersistentDisk != nil || v.ScaleIO != nil || v.StorageOS != nil
		})
	}},
}

const unmountable = "iscsi, fc or flexVolume, or one that Kubernetes has removed"

var volumeGaps = []gap[corev1.PersistentVolume]{
	{"spec", "a Pod does not start with a volume of type " + unmountable, func(v *corev1.PersistentVolume) bool {
		migrated, _ := storage.Migrate(v)
		return migrated == v && v.Spec.CSI == nil && v.Spec.HostPath == nil && v.Spec.Local == nil && v.Spec.NFS == nil
	}},
	{"spec.persistentVolumeReclaimPolicy", "a volume that is to be recycled becomes Failed, and keeps its data", func(v *corev1.PersistentVolume) bool {
		return v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle
	}},
}

var driverGaps = []gap[storagev1.CSIDriverSpec]{
	{"seLinuxMount", "", func(s *storagev1.CSIDriverSpec) bool { return isTrue(s.SELinuxMount) }},
	{"nodeAllocatableUpdatePeriodSeconds", "a driver's limit is read when it registers", func(s *storagev1.CSIDriverSpec) bool {
		return s.NodeAllocatableUpdatePeriodSeconds != nil
	}},
}

const claimInstead = "ask for its devices with a ResourceClaim"

var deviceClassGaps = []gap[resourcev1.DeviceClassSpec]{
	{"extendedResourceName", claimInstead, func(s *resourcev1.DeviceClassSpec) bool { return s.ExtendedResourceName != nil }},
}

var containerGaps = []gap[corev1.Container]{
	{"ports[].hostIP", "a host port does not answer at a loopback address", func(c *corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool {
			address, _ := netip.ParseAddr(p.HostIP)
			return p.HostPort != 0 && address.IsLoopback()
		})
	}},
	{"resources.limits", "a DeviceClass is no extended resource: " + claimInstead, func(c *corev1.Container) bool {
		for name := range c.Resources.Limits {
			if strings.HasPrefix(string(name), resourcev1.ResourceDeviceClassPrefix) {
				return true
			}
		}
		return false
	}},
	{"securityContext.seLinuxOptions", "", func(c *corev1.Container) bool {
		return c.SecurityContext != nil && c.SecurityContext.SELinuxOptions != nil
	}},
}

var serviceGaps = []gap[corev1.Service]{
	{"metadata.annotations[" + corev1.AnnotationTopologyMode + "]", "use spec.trafficDistribution", func(s *corev1.Service) bool {
		return strings.EqualFold(s.Annotations[corev1.AnnotationTopologyMode], "auto")
	}},
}

func warnings[T any](said []string, gaps []gap[T], path string, part *T) []string {
	for _, g := range gaps {
		if !g.usedBy(part) {
			continue
		}
		text := path + g.field + ": not supported by Proa"
		if g.instead != "" {
			text += ": " + g.instead
		}
		if !slices.Contains(said, text) {
			said = append(said, text)
		}
	}
	return said
}

func podWarnings(path string, spec *corev1.PodSpec) []string {
	said := warnings(nil, podGaps, path, spec)
	for i := range spec.InitContainers {
		said = warnings(said, containerGaps, path+"initContainers[].", &spec.InitContainers[i])
	}
	for i := range spec.Containers {
		said = warnings(said, containerGaps, path+"containers[].", &spec.Containers[i])
	}
	return said
}

// GapWarnings returns one for each field of an object that is not acted on.
func GapWarnings(obj object.Object) []string {
	switch typed := obj.(type) {
	case *corev1.Pod:
		return podWarnings("spec.", &typed.Spec)
	case *appsv1.Deployment:
		return podWarnings("spec.template.spec.", &typed.Spec.Template.Spec)
	case *appsv1.ReplicaSet:
		return podWarnings("spec.template.spec.", &typed.Spec.Template.Spec)
	case *appsv1.DaemonSet:
		return podWarnings("spec.template.spec.", &typed.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		return podWarnings("spec.template.spec.", &typed.Spec.Template.Spec)
	case *corev1.ReplicationController:
		if typed.Spec.Template != nil {
			return podWarnings("spec.template.spec.", &typed.Spec.Template.Spec)
		}
	case *batchv1.Job:
		return podWarnings("spec.template.spec.", &typed.Spec.Template.Spec)
	case *batchv1.CronJob:
		return podWarnings("spec.jobTemplate.spec.template.spec.", &typed.Spec.JobTemplate.Spec.Template.Spec)
	case *corev1.Service:
		return warnings(nil, serviceGaps, "", typed)
	case *corev1.PersistentVolume:
		return warnings(nil, volumeGaps, "", typed)
	case *storagev1.CSIDriver:
		return warnings(nil, driverGaps, "spec.", &typed.Spec)
	case *resourcev1.DeviceClass:
		return warnings(nil, deviceClassGaps, "spec.", &typed.Spec)
	}
	return nil
}

// warnOfGaps tells a writer who newly relies on a field that it will not have its effect.
func warnOfGaps(_ context.Context, r *Request) error {
	if r.Subresource != "" {
		return nil
	}
	if now := GapWarnings(r.Object); len(now) > 0 {
		before := GapWarnings(r.Old)
		for _, text := range now {
			if !slices.Contains(before, text) {
				r.Cluster.Warn(text)
			}
		}
	}
	return nil
}
