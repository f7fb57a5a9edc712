package podspec

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

func (v *validator) hooksAndProbes(at *field.Path, c *corev1.Container) {
	if c.Lifecycle != nil {
		v.hook(at.Child("lifecycle", "postStart"), c.Lifecycle.PostStart)
		v.hook(at.Child("lifecycle", "preStop"), c.Lifecycle.PreStop)
	}
	if c.LivenessProbe != nil {
		v.killingProbe(at.Child("livenessProbe"), c.LivenessProbe)
	}
	if probe := c.ReadinessProbe; probe != nil {
		v.probe(at.Child("readinessProbe"), probe)
		if probe.TerminationGracePeriodSeconds != nil {
			v.Invalid(at.Child("readinessProbe", "terminationGracePeriodSeconds"), *probe.TerminationGracePeriodSeconds,
				"must not be set for readinessProbes")
		}
	}
	if c.StartupProbe != nil {
		v.killingProbe(at.Child("startupProbe"), c.StartupProbe)
	}
}

func (v *validator) killingProbe(at *field.Path, probe *corev1.Probe) {
	v.probe(at, probe)
	if probe.SuccessThreshold != 1 {
		v.Invalid(at.Child("successThreshold"), probe.SuccessThreshold, "must be 1")
	}
}

func (v *validator) probe(at *field.Path, probe *corev1.Probe) {
	v.handler(at, probe.ProbeHandler, nil)
	check.NotNegative(&v.Errors, at.Child("initialDelaySeconds"), probe.InitialDelaySeconds)
	check.NotNegative(&v.Errors, at.Child("timeoutSeconds"), probe.TimeoutSeconds)
	check.NotNegative(&v.Errors, at.Child("periodSeconds"), probe.PeriodSeconds)
	check.NotNegative(&v.Errors, at.Child("successThreshold"), probe.SuccessThreshold)
	check.NotNegative(&v.Errors, at.Child("failureThreshold"), probe.FailureThreshold)
	if probe.TerminationGracePeriodSeconds != nil {
		check.Positive(&v.Errors, at.Child("terminationGracePeriodSeconds"), *probe.TerminationGracePeriodSeconds)
	}
}

func (v *validator) hook(at *field.Path, hook *corev1.LifecycleHandler) {
	if hook != nil {
		v.handler(at, corev1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet, TCPSocket: hook.TCPSocket}, hook.Sleep)
	}
}

// union tracks a struct of which exactly one member may be given.
type union struct {
	errs    *check.Errors
	at      *field.Path
	tooMany string
	chosen  bool
}

// choose returns a member's path if it is the first one given, and nil otherwise.
func (u *union) choose(member string, given bool) *field.Path {
	if !given {
		return nil
	}
	if u.chosen {
		u.errs.Forbidden(u.at.Child(member), u.tooMany)
		return nil
	}
	u.chosen = true
	return u.at.Child(member)
}

func (v *validator) handler(at *field.Path, h corev1.ProbeHandler, sleep *corev1.SleepAction) {
	actions := union{errs: &v.Errors, at: at, tooMany: "may not specify more than 1 handler type"}
	if at := actions.choose("exec", h.Exec != nil); at != nil && len(h.Exec.Command) == 0 {
		v.Required(at.Child("command"), "")
	}
	if at := actions.choose("httpGet", h.HTTPGet != nil); at != nil {
		v.PortOrName(at.Child("port"), h.HTTPGet.Port)
		check.OneOf(&v.Errors, at.Child("scheme"), h.HTTPGet.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		for _, header := range h.HTTPGet.HTTPHeaders {
			v.Text(at.Child("httpHeaders"), header.Name, validation.IsHTTPHeaderName)
		}
	}
	if at := actions.choose("tcpSocket", h.TCPSocket != nil); at != nil {
		v.PortOrName(at.Child("port"), h.TCPSocket.Port)
	}
	if at := actions.choose("grpc", h.GRPC != nil); at != nil {
		v.Port(at.Child("port"), h.GRPC.Port)
	}
	if at := actions.choose("sleep", sleep != nil); at != nil {
		if grace := *v.spec.TerminationGracePeriodSeconds; sleep.Seconds < 0 || sleep.Seconds > grace {
			v.Invalid(at, sleep.Seconds, fmt.Sprintf("must be non-negative and less than terminationGracePeriodSeconds (%d)", grace))
		}
	}
	if !actions.chosen {
		v.Required(at, "must specify a handler type")
	}
}
