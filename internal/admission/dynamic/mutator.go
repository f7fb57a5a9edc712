package dynamic

import (
	"bytes"
	"encoding/json"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

// mutator is the mutating phase of a write. If its first round changes the object there is
// a second, for the built-in plugins and for those who asked to see others' changes.
type mutator struct {
	write
	builtin     []admission.Plugin
	secondRound bool
	changes     int
	// seen holds, for each who asked to be invoked again, how many changes it knows of.
	seen map[invoked]int
}

// invoked is a webhook, or a binding with one of its parameters.
type invoked struct {
	hook    *webhook
	binding *binding
	params  object.Key
}

func (m *mutator) run(in phase) error {
	if err := m.round(in); err != nil || m.changes == 0 {
		return err
	}
	m.secondRound = true
	if err := m.repeatBuiltin(); err != nil {
		return err
	}
	return m.round(in)
}

func (m *mutator) round(in phase) error {
	if err := m.applyPolicies(in.policies); err != nil {
		return err
	}
	for i, hook := range in.webhooks {
		if err := m.applyWebhook(hook, position{"mutation", m.secondRound, i}); err != nil {
			return err
		}
	}
	return nil
}

func (m *mutator) due(who invoked) bool {
	seen, asked := m.seen[who]
	return !m.secondRound || (asked && seen < m.changes)
}

func (m *mutator) done(who invoked, again admissionv1.ReinvocationPolicyType) {
	if again == admissionv1.IfNeededReinvocationPolicy {
		if m.seen == nil {
			m.seen = map[invoked]int{}
		}
		m.seen[who] = m.changes
	}
}

func (m *mutator) changed() { m.changes, m.views = m.changes+1, nil }

// repeatBuiltin gives an injected container its token, for example.
func (m *mutator) repeatBuiltin() error {
	before, err := json.Marshal(m.subject())
	if err != nil {
		return err
	}
	again := *m.Request
	again.Cluster = unwarned{m.Cluster}
	for _, plugin := range m.builtin {
		if plugin.Mutate != nil {
			if err := plugin.Mutate(m.ctx, &again); err != nil {
				return err
			}
		}
	}
	after, err := json.Marshal(m.subject())
	if !bytes.Equal(before, after) {
		m.changed()
	}
	return err
}

// unwarned drops warnings, which the writer has had once already.
type unwarned struct{ admission.Cluster }

func (unwarned) Warn(string) {}

func (m *mutator) applyWebhook(hook *webhook, at position) error {
	who := invoked{hook: hook}
	if !m.due(who) {
		return nil
	}
	v, err := hook.wants(&m.write)
	if v == nil || err != nil {
		return err
	}
	defer m.done(who, *hook.ReinvocationPolicy)
	defer func(before int) { m.auditMutation(hook, at, m.changes > before) }(m.changes)
	answer, err := hook.call(v, checkMutatingAnswer)
	if err != nil {
		return hook.failed(&m.write, at, err)
	}
	if err := hook.verdict(&m.write, answer); err != nil || len(answer.Patch) == 0 {
		return err
	}
	patch, err := jsonpatch.DecodePatch(answer.Patch)
	switch {
	case err != nil:
		return hook.failed(&m.write, at, fmt.Errorf("received undecodable patch in webhook response: %w", err))
	case len(patch) == 0:
		return nil
	case v.object == nil:
		return apierrors.NewInternalError(fmt.Errorf("admission webhook %q attempted to modify the object, which is not supported for this operation", hook.Name))
	}
	patched, err := v.patched(patch)
	if err != nil {
		return apierrors.NewInternalError(err)
	}
	return m.adopt(v, patched, dropUnknown)
}

func (v *view) patched(patch jsonpatch.Patch) ([]byte, error) {
	original, err := json.Marshal(v.object)
	if err != nil {
		return nil, err
	}
	return wire.ApplyPatch(patch, original)
}
