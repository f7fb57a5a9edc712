package podspec

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

func (v *validator) containers(at *field.Path) {
	spec := v.spec
	if len(spec.Containers) == 0 {
		v.Required(at.Child(regularList), "")
	}
	names := sets.Set[string]{}
	for i := range spec.Containers {
		c, at := &spec.Containers[i], at.Child(regularList).Index(i)
		v.container(at, c)
		if check.Repeats(names, c.Name) {
			v.Duplicate(at.Child("name"), c.Name)
		}
		v.hooksAndProbes(at, c)
	}
	v.hostPorts(at.Child(regularList), spec.Containers)

	for i := range spec.InitContainers {
		c, here := &spec.InitContainers[i], at.Child(initList).Index(i)
		v.container(here, c)
		if c.Name != "" && check.Repeats(names, c.Name) {
			v.Duplicate(here.Child("name"), c.Name)
		}
		// Init containers run one at a time, so each may use the same host ports.
		v.hostPorts(at.Child(initList), spec.InitContainers[i:i+1])
		v.initContainer(here, c)
	}

	for i := range spec.EphemeralContainers {
		c, at := &spec.EphemeralContainers[i], at.Child(ephemeralList).Index(i)
		v.ephemeralContainer(at, c)
		if check.Repeats(names, c.Name) {
			v.Duplicate(at.Child("name"), c.Name)
		}
	}
}

// container checks what all three sorts of container have in common.
func (v *validator) container(at *field.Path, c *corev1.Container) {
	v.RequiredText(at.Child("name"), c.Name, content.IsDNS1123Label)
	v.Present(at.Child("image"), c.Image)
	check.RequiredOneOf(&v.Errors, at.Child("terminationMessagePolicy"), c.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	v.ports(at, c.Ports)
	v.env(at, c)
	v.mounts(at, c)
	v.devices(at, c)
	v.pullPolicy(at.Child("imagePullPolicy"), c.ImagePullPolicy)
	v.requirements(at.Child("resources"), &c.Resources, v.containerResourceName)
	v.resizePolicy(at, c.ResizePolicy)
	v.restartRules(at, c)
	if c.SecurityContext != nil {
		v.containerSecurity(at.Child("securityContext"), c.SecurityContext)
	}
}

func (v *validator) pullPolicy(at *field.Path, policy corev1.PullPolicy) {
	check.RequiredOneOf(&v.Errors, at, policy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
}

// presence says whether a field was given.
type presence struct {
	field string
	given bool
}

func (v *validator) forbidAll(at *field.Path, detail string, fields []presence) {
	for _, f := range fields {
		if f.given {
			v.Forbidden(at.Child(f.field), detail)
		}
	}
}

func (v *validator) initContainer(at *field.Path, c *corev1.Container) {
	if IsSidecar(c) {
		v.hooksAndProbes(at, c)
		return
	}
	v.forbidAll(at, "may not be set for init containers without restartPolicy=Always", []presence{
		{"lifecycle", c.Lifecycle != nil}, {"livenessProbe", c.LivenessProbe != nil},
		{"readinessProbe", c.ReadinessProbe != nil}, {"startupProbe", c.StartupProbe != nil},
	})
	for i, policy := range c.ResizePolicy {
		if policy.RestartPolicy == corev1.RestartContainer {
			v.Invalid(at.Child("resizePolicy").Index(i).Child("restartPolicy"), policy.RestartPolicy,
				"must not be set to 'RestartContainer' for non-sidecar initContainers")
		}
	}
}

func (v *validator) ephemeralContainer(at *field.Path, ephemeral *corev1.EphemeralContainer) {
	const detail = "cannot be set for an Ephemeral Container"
	c := (*corev1.Container)(&ephemeral.EphemeralContainerCommon)
	v.container(at, c)
	if target := ephemeral.TargetContainerName; target != "" {
		if where, found := v.find(target); !found || where.list == ephemeralList {
			v.Add(field.NotFound(at.Child("targetContainerName"), target))
		}
	}
	v.forbidAll(at, detail, []presence{
		{"ports", len(c.Ports) > 0},
		{"resources", len(c.Resources.Limits)+len(c.Resources.Requests)+len(c.Resources.Claims) > 0},
		{"resizePolicy", len(c.ResizePolicy) > 0},
		{"restartPolicy", c.RestartPolicy != nil}, {"restartPolicyRules", len(c.RestartPolicyRules) > 0},
		{"livenessProbe", c.LivenessProbe != nil}, {"readinessProbe", c.ReadinessProbe != nil},
		{"startupProbe", c.StartupProbe != nil}, {"lifecycle", c.Lifecycle != nil},
	})
	for i, mount := range c.VolumeMounts {
		v.forbidAll(at.Child("volumeMounts").Index(i), detail,
			[]presence{{"subPath", mount.SubPath != ""}, {"subPathExpr", mount.SubPathExpr != ""}})
	}
}

func (v *validator) find(containerName string) (position, bool) {
	for where, c := range allContainers(v.spec) {
		if c.Name == containerName {
			return where, true
		}
	}
	return position{}, false
}

func (v *validator) ports(container *field.Path, ports []corev1.ContainerPort) {
	names := sets.Set[string]{}
	for i, port := range ports {
		at := container.Child("ports").Index(i)
		if port.Name != "" {
			if reasons := validation.IsValidPortName(port.Name); len(reasons) > 0 {
				v.Invalid(at.Child("name"), port.Name, reasons...)
			} else if check.Repeats(names, port.Name) {
				v.Duplicate(at.Child("name"), port.Name)
			}
		}
		if port.ContainerPort == 0 {
			v.Required(at.Child("containerPort"), "")
		} else {
			v.Port(at.Child("containerPort"), port.ContainerPort)
		}
		if port.HostPort != 0 {
			v.Port(at.Child("hostPort"), port.HostPort)
		}
		v.Protocol(at.Child("protocol"), port.Protocol)
	}
}

func (v *validator) hostPorts(at *field.Path, together []corev1.Container) {
	taken := sets.Set[string]{}
	for i := range together {
		for j, port := range together[i].Ports {
			if port.HostPort == 0 {
				continue
			}
			if socket := fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort); check.Repeats(taken, socket) {
				v.Duplicate(at.Index(i).Child("ports").Index(j).Child("hostPort"), socket)
			}
		}
	}
}

func (v *validator) hostNetworkPorts(at *field.Path) {
	if !v.spec.HostNetwork {
		return
	}
	for i := range v.spec.Containers {
		for j, port := range v.spec.Containers[i].Ports {
			if port.HostPort != 0 && port.HostPort != port.ContainerPort {
				v.Invalid(at.Index(i).Child("ports").Index(j).Child("hostPort"), port.HostPort,
					"must match `containerPort` when `hostNetwork` is true")
			}
		}
	}
}

func (v *validator) restartRules(container *field.Path, c *corev1.Container) {
	const maxRules, maxExitCodes = 20, 255
	if c.RestartPolicy == nil {
		if len(c.RestartPolicyRules) > 0 {
			v.Required(container.Child("restartPolicy"), "must specify restartPolicy when restart rules are used")
		}
	} else {
		check.OneOf(&v.Errors, container.Child("restartPolicy"), *c.RestartPolicy,
			corev1.ContainerRestartPolicyAlways, corev1.ContainerRestartPolicyNever, corev1.ContainerRestartPolicyOnFailure)
	}
	if len(c.RestartPolicyRules) > maxRules {
		v.Add(field.TooLong(container.Child("restartPolicyRules"), nil, maxRules))
	}
	for i, rule := range c.RestartPolicyRules {
		at := container.Child("restartPolicyRules").Index(i)
		check.OneOf(&v.Errors, at.Child("action"), rule.Action,
			corev1.ContainerRestartRuleActionRestart, corev1.ContainerRestartRuleActionRestartAllContainers)
		if rule.ExitCodes == nil {
			v.Required(at.Child("exitCodes"), "must be specified")
			continue
		}
		check.OneOf(&v.Errors, at.Child("exitCodes", "operator"), rule.ExitCodes.Operator,
			corev1.ContainerRestartRuleOnExitCodesOpIn, corev1.ContainerRestartRuleOnExitCodesOpNotIn)
		if len(rule.ExitCodes.Values) > maxExitCodes {
			v.Add(field.TooLong(at.Child("exitCodes", "values"), nil, maxExitCodes))
		}
	}
}
