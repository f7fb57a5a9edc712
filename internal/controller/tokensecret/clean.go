package tokensecret

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/auth/authn"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/object"
)

const (
	day = 24 * time.Hour
	// A token that goes unused for idlePeriod is marked invalid, and after another it is deleted.
	idlePeriod = 365 * day
)

// Clean is the controller that retires idle tokens. It minds only those that their account
// lists, which is the mark of one that nobody asked for by hand.
func Clean(env *loop.Env) {
	// Pods change often, so they are watched only once there is a token to retire.
	var pods *loop.Subscription
	newQueue(env, func(secret *corev1.Secret, account *corev1.ServiceAccount) loop.Plan {
		if !lists(account, secret.Name) {
			return loop.Plan{}
		}
		now := env.Now()
		if due := retirementOf(secret); now.Before(due) {
			return loop.Plan{WakeAt: due}
		}
		if pods == nil {
			pods = loop.Watch(env, client.Scope{}, func(_, _ *corev1.Pod) {})
		}
		if !pods.Synced() {
			return loop.Plan{WakeAt: now.Add(time.Second)}
		}
		if slices.ContainsFunc(client.List[*corev1.Pod](env, object.Query{Namespace: secret.Namespace}), func(pod *corev1.Pod) bool { return uses(pod, secret.Name) }) {
			return loop.Plan{WakeAt: now.Add(day)}
		}
		if !dayOf(secret, authn.InvalidSinceLabel).IsZero() {
			return remove(secret)
		}
		return loop.Do(loop.Write(client.Patch(secret, types.MergePatchType, fmt.Appendf(nil,
			`{"metadata": {"resourceVersion": %q, "labels": {%q: %q}}}`, secret.ResourceVersion, authn.InvalidSinceLabel, now.UTC().Format(time.DateOnly)))))
	}, func(*corev1.Secret) {})
}

// retirementOf returns when a token's next step is due, if nobody uses it.
func retirementOf(secret *corev1.Secret) time.Time {
	latest := slices.MaxFunc([]time.Time{
		secret.CreationTimestamp.Time, dayOf(secret, authn.LastUsedLabel), dayOf(secret, authn.InvalidSinceLabel),
	}, time.Time.Compare)
	return latest.Add(idlePeriod + day) // a label does not say when in its day
}

func dayOf(secret *corev1.Secret, label string) time.Time {
	stated, _ := time.Parse(time.DateOnly, secret.Labels[label]) // one that cannot be read says nothing
	return stated
}

func uses(pod *corev1.Pod, secret string) bool {
	for i := range pod.Spec.Volumes {
		if slices.ContainsFunc(volume.Sources(&pod.Spec.Volumes[i]), func(s corev1.VolumeProjection) bool { return s.Secret != nil && s.Secret.Name == secret }) {
			return true
		}
	}
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.EnvFrom, func(from corev1.EnvFromSource) bool { return from.SecretRef != nil && from.SecretRef.Name == secret }) ||
			slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool {
				return v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil && v.ValueFrom.SecretKeyRef.Name == secret
			})
	})
}
