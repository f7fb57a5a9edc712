package admission

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/object"
)

// gap is a field that Proa accepts and does not act on. docs/compatibility.md lists each.
type gap[T any] struct {
	field string
	// instead says what happens, if that is more than nothing.
	instead string
	usedBy  func(*T) bool
}

func isTrue(b *bool) bool { return b != nil && *b }

func isFalse(b *bool) bool { return b != nil && !*b }

var podGaps = []gap[corev1.PodSpec]{
	{"activeDeadlineSeconds", "", func(s *corev1.PodSpec) bool { return s.ActiveDeadlineSeconds != nil }},
	{"hostUsers", "", func(s *corev1.PodSpec) bool { return isFalse(s.HostUsers) }},
	{"hostnameOverride", "", func(s *corev1.PodSpec) bool { return s.HostnameOverride != nil }},
	{"imagePullSecrets", "images are pulled without credentials", func(s *corev1.PodSpec) bool { return len(s.ImagePullSecrets) > 0 }},
	{"overhead", "it counts for scheduling and quota only", func(s *corev1.PodSpec) bool { return len(s.Overhead) > 0 }},
	{"resourceClaims", "", func(s *corev1.PodSpec) bool { return len(s.ResourceClaims) > 0 }},
	{"resources", "they count for scheduling and quota only", func(s *corev1.PodSpec) bool { return s.Resources != nil }},
	{"runtimeClassName", "the class's handler is ignored", func(s *corev1.PodSpec) bool { return s.RuntimeClassName != nil }},
	{"securityContext.appArmorProfile", "", func(s *corev1.PodSpec) bool {
		return s.SecurityContext != nil && s.SecurityContext.AppArmorProfile != nil
	}},
	{"securityContext.fsGroup", "processes join the group, but volumes do not", func(s *corev1.PodSpec) bool {
		return s.SecurityContext != nil && s.SecurityContext.FSGroup != nil
	}},
	{"securityContext.seLinuxOptions", "", func(s *corev1.PodSpec) bool {
		return s.SecurityContext != nil && s.SecurityContext.SELinuxOptions != nil
	}},
	{"setHostnameAsFQDN", "", func(s *corev1.PodSpec) bool { return isTrue(s.SetHostnameAsFQDN) }},
	{"shareProcessNamespace", "", func(s *corev1.PodSpec) bool { return isTrue(s.ShareProcessNamespace) }},
	{"volumes[]", "a Pod does not start with a type other than emptyDir, hostPath, configMap, secret, downwardAPI or projected", func(s *corev1.PodSpec) bool {
		return slices.ContainsFunc(s.Volumes, func(v corev1.Volume) bool {
			plainDir := v.EmptyDir != nil && (v.EmptyDir.Medium == "" || v.EmptyDir.Medium == corev1.StorageMediumMemory)
			return !plainDir && v.HostPath == nil && v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil && v.Projected == nil
		})
	}},
	{"volumes[].emptyDir.sizeLimit", "it holds only in memory", func(s *corev1.PodSpec) bool {
		return slices.ContainsFunc(s.Volumes, func(v corev1.Volume) bool {
			return v.EmptyDir != nil && v.EmptyDir.SizeLimit != nil && v.EmptyDir.Medium == ""
		})
	}},
}

func anyMount(c *corev1.Container, is func(corev1.VolumeMount) bool) bool {
	return slices.ContainsFunc(c.VolumeMounts, is)
}

var containerGaps = []gap[corev1.Container]{
	{"env[].valueFrom.fileKeyRef", "", func(c *corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil && v.ValueFrom.FileKeyRef != nil })
	}},
	{"*Probe.grpc", "it checks only that the port is open", func(c *corev1.Container) bool {
		return slices.ContainsFunc([]*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe}, func(p *corev1.Probe) bool {
			return p != nil && p.GRPC != nil
		})
	}},
	{"lifecycle", "no hook runs", func(c *corev1.Container) bool {
		return c.Lifecycle != nil && (c.Lifecycle.PostStart != nil || c.Lifecycle.PreStop != nil)
	}},
	{"ports[].hostPort", "it counts for scheduling only", func(c *corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 })
	}},
	{"resources.limits", "only cpu and memory are enforced", func(c *corev1.Container) bool {
		for name := range c.Resources.Limits {
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory {
				return true
			}
		}
		return false
	}},
	{"restartPolicy", "the Pod's policy holds, except for sidecars", func(c *corev1.Container) bool { return c.RestartPolicy != nil }},
	{"restartPolicyRules", "", func(c *corev1.Container) bool { return len(c.RestartPolicyRules) > 0 }},
	{"securityContext.appArmorProfile", "", func(c *corev1.Container) bool {
		return c.SecurityContext != nil && c.SecurityContext.AppArmorProfile != nil
	}},
	{"securityContext.procMount", "", func(c *corev1.Container) bool {
		return c.SecurityContext != nil && c.SecurityContext.ProcMount != nil && *c.SecurityContext.ProcMount != corev1.DefaultProcMount
	}},
	{"securityContext.seLinuxOptions", "", func(c *corev1.Container) bool {
		return c.SecurityContext != nil && c.SecurityContext.SELinuxOptions != nil
	}},
	{"stdin", "it stays open, but nothing can attach to it", func(c *corev1.Container) bool { return c.Stdin }},
	{"terminationMessagePath", "", func(c *corev1.Container) bool {
		return c.TerminationMessagePath != corev1.TerminationMessagePathDefault
	}},
	{"terminationMessagePolicy", "", func(c *corev1.Container) bool { return c.TerminationMessagePolicy != corev1.TerminationMessageReadFile }},
	{"volumeMounts[].mountPropagation", "", func(c *corev1.Container) bool {
		return anyMount(c, func(m corev1.VolumeMount) bool {
			return m.MountPropagation != nil && *m.MountPropagation != corev1.MountPropagationNone
		})
	}},
	{"volumeMounts[].recursiveReadOnly", "", func(c *corev1.Container) bool {
		return anyMount(c, func(m corev1.VolumeMount) bool {
			return m.RecursiveReadOnly != nil && *m.RecursiveReadOnly != corev1.RecursiveReadOnlyDisabled
		})
	}},
	{"volumeMounts[].subPath", "the container does not start", func(c *corev1.Container) bool {
		return anyMount(c, func(m corev1.VolumeMount) bool { return m.SubPath != "" || m.SubPathExpr != "" })
	}},
}

var statefulSetGaps = []gap[appsv1.StatefulSetSpec]{
	{"volumeClaimTemplates", "the claims are made, but get no volume, so the Pods do not start", func(s *appsv1.StatefulSetSpec) bool {
		return len(s.VolumeClaimTemplates) > 0
	}},
}

var serviceGaps = []gap[corev1.ServiceSpec]{
	{"externalIPs", "", func(s *corev1.ServiceSpec) bool { return len(s.ExternalIPs) > 0 }},
	{"sessionAffinity", "", func(s *corev1.ServiceSpec) bool { return s.SessionAffinity == corev1.ServiceAffinityClientIP }},
	{"trafficDistribution", "", func(s *corev1.ServiceSpec) bool { return s.TrafficDistribution != nil }},
	{"type", "a NodePort or LoadBalancer Service answers only at its cluster IP", func(s *corev1.ServiceSpec) bool {
		return s.Type == corev1.ServiceTypeNodePort || s.Type == corev1.ServiceTypeLoadBalancer
	}},
}

var accountGaps = []gap[corev1.ServiceAccount]{
	{"imagePullSecrets", "images are pulled without credentials", func(a *corev1.ServiceAccount) bool { return len(a.ImagePullSecrets) > 0 }},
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
	for _, container := range spec.InitContainers {
		if policy := container.RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			container.RestartPolicy = nil // a sidecar
		}
		said = warnings(said, containerGaps, path+"initContainers[].", &container)
	}
	for i := range spec.Containers {
		said = warnings(said, containerGaps, path+"containers[].", &spec.Containers[i])
	}
	return said
}

func gapWarnings(obj object.Object) []string {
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
		return warnings(podWarnings("spec.template.spec.", &typed.Spec.Template.Spec), statefulSetGaps, "spec.", &typed.Spec)
	case *corev1.ReplicationController:
		if typed.Spec.Template != nil {
			return podWarnings("spec.template.spec.", &typed.Spec.Template.Spec)
		}
	case *batchv1.Job:
		return podWarnings("spec.template.spec.", &typed.Spec.Template.Spec)
	case *batchv1.CronJob:
		return podWarnings("spec.jobTemplate.spec.template.spec.", &typed.Spec.JobTemplate.Spec.Template.Spec)
	case *corev1.Service:
		return warnings(nil, serviceGaps, "spec.", &typed.Spec)
	case *corev1.ServiceAccount:
		return warnings(nil, accountGaps, "", typed)
	}
	return nil
}

// warnOfGaps tells a writer who newly relies on a field that it will not have its effect.
func warnOfGaps(_ context.Context, r *Request) error {
	if r.Subresource != "" {
		return nil
	}
	if now := gapWarnings(r.Object); len(now) > 0 {
		before := gapWarnings(r.Old)
		for _, text := range now {
			if !slices.Contains(before, text) {
				r.Cluster.Warn(text)
			}
		}
	}
	return nil
}
