// Package dynamic is the admission that users define: policies and webhooks.
package dynamic

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/reach"
)

// Config holds what the plugins of one cluster need.
type Config struct {
	Dialer *reach.Dialer
	// Follow calls changed for each object of a collection, and then after each change to
	// one, before its writer is answered. changed must be quick and must not read the cluster.
	Follow func(collection object.Resource, changed func())
}

// Plugins returns the policies and webhooks, as one step of the chain.
func Plugins(config Config) admission.Configured {
	r := &registry{dialer: config.Dialer}
	for _, kind := range []*kinds.Kind{
		kinds.MutatingWebhookConfiguration, kinds.MutatingAdmissionPolicy, kinds.MutatingAdmissionPolicyBinding,
		kinds.ValidatingWebhookConfiguration, kinds.ValidatingAdmissionPolicy, kinds.ValidatingAdmissionPolicyBinding,
	} {
		config.Follow(kind.Resource(), func() { r.changes.Add(1) })
	}
	return func(builtin []admission.Plugin, enabled func(string) bool) admission.Plugin {
		c := &chained{
			registry: r, builtin: builtin,
			mutating:   switches{enabled(admission.MutatingPolicies), enabled(admission.MutatingWebhooks)},
			validating: switches{enabled(admission.ValidatingPolicies), enabled(admission.ValidatingWebhooks)},
		}
		return admission.Plugin{Mutate: c.mutate, Validate: c.validate}
	}
}

// chained is the registry in its place in a chain.
type chained struct {
	registry             *registry
	builtin              []admission.Plugin
	mutating, validating switches
}

// switches say which parts of a phase are enabled.
type switches struct{ policies, webhooks bool }

func (s switches) of(p phase) phase {
	if !s.policies {
		p.policies = nil
	}
	if !s.webhooks {
		p.webhooks = nil
	}
	return p
}

func (c *chained) mutate(ctx context.Context, request *admission.Request) error {
	in := c.mutating.of(c.registry.current(request.Cluster).mutating).facing(request)
	if in.empty() {
		return nil
	}
	return (&mutator{write: write{Request: request, ctx: ctx}, builtin: c.builtin}).run(in)
}

func (c *chained) validate(ctx context.Context, request *admission.Request) error {
	in := c.validating.of(c.registry.current(request.Cluster).validating).facing(request)
	if in.empty() {
		return nil
	}
	w := &write{Request: request, ctx: ctx}
	if err := w.enforce(in.policies); err != nil {
		return err
	}
	return w.consult(in.webhooks)
}

// phase is what users have put in force for mutation, or for validation, in order of name.
type phase struct {
	policies []boundPolicy
	webhooks []*webhook
}

func (p phase) empty() bool { return len(p.policies)+len(p.webhooks) == 0 }

// facing leaves out what a request is exempt from, so that a broken webhook or policy can
// always be repaired.
func (p phase) facing(r *admission.Request) phase {
	switch r.Resource.Group {
	case admissionv1.GroupName:
		p.webhooks = nil
		if r.Kind != kinds.MutatingWebhookConfiguration && r.Kind != kinds.ValidatingWebhookConfiguration {
			p.policies = nil
		}
	case authenticationv1.GroupName, authorizationv1.GroupName:
		p.policies = nil
	}
	return p
}

// write is one phase of one request's admission.
type write struct {
	*admission.Request
	ctx context.Context

	views  []*view
	warned []string
	// published and failures are what policies have told the audit log so far.
	published map[string][]string
	failures  []validationFailure
}

func (w *write) warn(texts ...string) {
	for _, text := range texts {
		if text != "" && len(w.warned) < maxWarnings && !slices.Contains(w.warned, text) {
			w.warned = append(w.warned, text)
			w.Cluster.Warn(text)
		}
	}
}

const maxWarnings = 256
