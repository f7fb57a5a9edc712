// Package podspec holds the rules of the Pod spec, which Pods and every workload's
// template share: defaults, validation, warnings and the QoS class.
package podspec

import (
	_ "crypto/sha256" // image references cannot name a digest without it

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/kinds/fill"
)

// Default fills in a spec, be it a Pod's or a template's.
func Default(spec *corev1.PodSpec) {
	fill.Zero(&spec.DNSPolicy, corev1.DNSClusterFirst)
	fill.Zero(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	fill.Zero(&spec.SchedulerName, corev1.DefaultSchedulerName)
	fill.Nil(&spec.SecurityContext, corev1.PodSecurityContext{})
	fill.Nil(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	fill.Zero(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName

	for _, container := range allContainers(spec) {
		defaultContainer(container)
	}
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
	fill.Millis(spec.Overhead)
	if spec.Resources != nil {
		fill.Millis(spec.Resources.Limits, spec.Resources.Requests)
	}
}

// DefaultPod is Default, plus what only a Pod gets: a template keeps these fields
// unset so that each Pod made from it works them out afresh.
func DefaultPod(spec *corev1.PodSpec) {
	Default(spec)
	fill.Nil(&spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
	if *spec.TerminationGracePeriodSeconds < 0 {
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	for at, container := range allContainers(spec) {
		if at.list == ephemeralList {
			continue
		}
		for name, limit := range container.Resources.Limits {
			fill.Absent(&container.Resources.Requests, name, limit)
		}
		if spec.HostNetwork {
			for i := range container.Ports {
				fill.Zero(&container.Ports[i].HostPort, container.Ports[i].ContainerPort)
			}
		}
	}
	defaultPodResources(spec)
}

func defaultContainer(c *corev1.Container) {
	if c.ImagePullPolicy == "" {
		c.ImagePullPolicy = pullPolicyFor(c.Image)
	}
	fill.Zero(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	fill.Zero(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	fill.Millis(c.Resources.Limits, c.Resources.Requests)
	for i := range c.Ports {
		fill.Zero(&c.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for i := range c.Env {
		if from := c.Env[i].ValueFrom; from != nil {
			defaultFieldRef(from.FieldRef)
			if from.FileKeyRef != nil {
				fill.Nil(&from.FileKeyRef.Optional, false)
			}
		}
	}
	for _, probe := range [...]*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		if probe != nil {
			defaultProbe(probe)
		}
	}
	if c.Lifecycle != nil {
		for _, hook := range [...]*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				defaultHTTPGet(hook.HTTPGet)
			}
		}
	}
}

// pullPolicyFor pulls anew only what is known to mean the "latest" tag.
func pullPolicyFor(image string) corev1.PullPolicy {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return corev1.PullIfNotPresent
	}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok && tagged.Tag() == "latest" {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func defaultProbe(probe *corev1.Probe) {
	fill.Zero(&probe.TimeoutSeconds, 1)
	fill.Zero(&probe.PeriodSeconds, 10)
	fill.Zero(&probe.SuccessThreshold, 1)
	fill.Zero(&probe.FailureThreshold, 3)
	defaultHTTPGet(probe.HTTPGet)
	if probe.GRPC != nil {
		fill.Nil(&probe.GRPC.Service, "")
	}
}

func defaultHTTPGet(get *corev1.HTTPGetAction) {
	if get != nil {
		fill.Zero(&get.Path, "/")
		fill.Zero(&get.Scheme, corev1.URISchemeHTTP)
	}
}

func defaultFieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		fill.Zero(&ref.APIVersion, "v1")
	}
}

func defaultVolume(v *corev1.VolumeSource) {
	if *v == (corev1.VolumeSource{}) {
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	}
	if s := v.HostPath; s != nil {
		fill.Nil(&s.Type, corev1.HostPathUnset)
	}
	if s := v.Secret; s != nil {
		fill.Nil(&s.DefaultMode, corev1.SecretVolumeSourceDefaultMode)
	}
	if s := v.ConfigMap; s != nil {
		fill.Nil(&s.DefaultMode, corev1.ConfigMapVolumeSourceDefaultMode)
	}
	if s := v.DownwardAPI; s != nil {
		fill.Nil(&s.DefaultMode, corev1.DownwardAPIVolumeSourceDefaultMode)
		defaultDownwardFiles(s.Items)
	}
	if s := v.Projected; s != nil {
		defaultProjected(s)
	}
	if s := v.Image; s != nil && s.PullPolicy == "" {
		s.PullPolicy = pullPolicyFor(s.Reference)
	}
	if s := v.Ephemeral; s != nil && s.VolumeClaimTemplate != nil {
		DefaultClaimSpec(&s.VolumeClaimTemplate.Spec)
	}
	if s := v.ISCSI; s != nil {
		fill.Zero(&s.ISCSIInterface, "default")
	}
	if s := v.RBD; s != nil {
		fill.Zero(&s.RBDPool, "rbd")
		fill.Zero(&s.RadosUser, "admin")
		fill.Zero(&s.Keyring, "/etc/ceph/keyring")
	}
	if s := v.AzureDisk; s != nil {
		fill.Nil(&s.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		fill.Nil(&s.Kind, corev1.AzureSharedBlobDisk)
		fill.Nil(&s.FSType, "ext4")
		fill.Nil(&s.ReadOnly, false)
	}
	if s := v.ScaleIO; s != nil {
		fill.Zero(&s.StorageMode, "ThinProvisioned")
		fill.Zero(&s.FSType, "xfs")
	}
}

func defaultProjected(projected *corev1.ProjectedVolumeSource) {
	fill.Nil(&projected.DefaultMode, corev1.ProjectedVolumeSourceDefaultMode)
	for _, source := range projected.Sources {
		if source.DownwardAPI != nil {
			defaultDownwardFiles(source.DownwardAPI.Items)
		}
		if source.ServiceAccountToken != nil {
			fill.Nil(&source.ServiceAccountToken.ExpirationSeconds, 3600)
		}
	}
}

func defaultDownwardFiles(files []corev1.DownwardAPIVolumeFile) {
	for i := range files {
		defaultFieldRef(files[i].FieldRef)
	}
}
