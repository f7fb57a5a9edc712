package node

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// role is the part that a container plays in its Pod.
type role int

const (
	mainRole role = iota
	initRole
	sidecarRole
	ephemeralRole
)

// member is a container of a Pod, with its state.
type member struct {
	*containerState
	spec *corev1.Container
	role role
	of   *podState
}

// members lists a Pod's containers in the order in which they start.
func (s *podState) members() []member {
	spec := &s.pod.Spec
	members := make([]member, 0, len(spec.InitContainers)+len(spec.Containers))
	for i := range spec.InitContainers {
		m := member{s.container(spec.InitContainers[i].Name), &spec.InitContainers[i], initRole, s}
		if policy := m.spec.RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			m.role = sidecarRole
		}
		members = append(members, m)
	}
	for i := range spec.Containers {
		members = append(members, member{s.container(spec.Containers[i].Name), &spec.Containers[i], mainRole, s})
	}
	return members
}

// visitors lists a Pod's ephemeral containers, which have no part in its life.
func (s *podState) visitors() (members []member) {
	for i := range s.pod.Spec.EphemeralContainers {
		spec := (*corev1.Container)(&s.pod.Spec.EphemeralContainers[i].EphemeralContainerCommon)
		members = append(members, member{s.container(spec.Name), spec, ephemeralRole, s})
	}
	return members
}

func (s *podState) everyone() []member { return append(s.members(), s.visitors()...) }

func (s *podState) member(name string) member {
	all := s.everyone()
	return all[slices.IndexFunc(all, func(m member) bool { return m.name == name })]
}

func (m member) fieldPath() string {
	list := [...]string{mainRole: "containers", initRole: "initContainers", sidecarRole: "initContainers", ephemeralRole: "ephemeralContainers"}
	return "spec." + list[m.role] + "{" + m.name + "}"
}

// up reports whether the container runs and is past its postStart hook.
func (m member) up() bool {
	return m.running() && (postStart.of(m) == nil || m.hooks[postStart].result == passed)
}

// started reports whether the container runs and is past its startup probe.
func (m member) started() bool {
	return m.up() && (m.spec.StartupProbe == nil || m.probes[startup].passing)
}

func (m member) ready() bool {
	if m.role == initRole {
		return m.succeeded() && !m.behind()
	}
	return m.role != ephemeralRole && m.started() && !m.behind() && (readiness.of(m) == nil || m.probes[readiness].passing)
}

// behind reports whether all the containers have been told to start over since its last run began.
func (m member) behind() bool {
	return m.current != nil && m.note.Round < m.of.round && m.role != ephemeralRole
}

// counts reports whether it has had a run that still counts.
func (m member) counts() bool { return m.current != nil && !m.outdated && !m.behind() }

// rule returns the action of the first restart rule that the last exit matches, or "".
func (m member) rule() corev1.ContainerRestartRuleAction {
	for _, rule := range m.spec.RestartPolicyRules {
		if m.exited() && slices.Contains(rule.ExitCodes.Values, m.current.Exit.Code) == (rule.ExitCodes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn) {
			return rule.Action
		}
	}
	return ""
}

func (m member) policy() corev1.RestartPolicy {
	return cmp.Or(corev1.RestartPolicy(ptr.Deref(m.spec.RestartPolicy, "")), m.of.pod.Spec.RestartPolicy)
}

// wantsRun reports whether a container that is not running should be, in a Pod that goes on.
func (m member) wantsRun() bool {
	switch {
	case m.running():
		return false
	case m.role == ephemeralRole:
		return m.current == nil
	case m.current == nil, m.role == sidecarRole, m.stop.replaces, m.behind():
		return true
	case m.role == initRole && m.succeeded():
		return m.outdated || m.rule() == corev1.ContainerRestartRuleActionRestartAllContainers
	case m.rule() != "":
		return true
	case m.succeeded() && !m.stop.unhealthy:
		return m.policy() == corev1.RestartPolicyAlways
	default:
		return m.policy() != corev1.RestartPolicyNever
	}
}

// holdsUp reports whether an init container keeps those after it from starting.
func (m member) holdsUp() bool {
	if m.role == sidecarRole {
		return !m.started() || m.behind()
	}
	return m.role == initRole && (!m.succeeded() || !m.counts())
}

// unblocked returns the containers that may run: up to the first one that the rest wait for.
// Once a container has run in this sandbox, nothing before it holds it up again.
func unblocked(members []member) []member {
	reached := len(members)
	for i, m := range slices.Backward(members) {
		if m.counts() && m.role == mainRole {
			break
		}
		if m.holdsUp() {
			reached = i + 1
		}
		if m.counts() {
			break
		}
	}
	return members[:reached]
}

// outcome returns Succeeded or Failed once no container will do more work, and else "".
func (s *podState) outcome(members []member) corev1.PodPhase {
	if phase := s.pod.Status.Phase; finished(phase) {
		return phase
	}
	if s.doom != nil {
		return corev1.PodFailed
	}
	outcome := corev1.PodSucceeded
	for _, m := range members {
		switch {
		case m.role == initRole && m.exited() && !m.succeeded() && !m.wantsRun():
			return corev1.PodFailed
		case m.role != mainRole:
		case m.running(), m.wantsRun() && !s.terminating():
			return ""
		case !m.succeeded():
			outcome = corev1.PodFailed
		}
	}
	return outcome
}
