// Package certificates approves, signs and clears away CertificateSigningRequests.
package certificates

import (
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

type (
	request   = certificatesv1.CertificateSigningRequest
	condition = certificatesv1.CertificateSigningRequestCondition
)

// How long a request is kept once it has an outcome, and while it waits for one.
const (
	keepConcluded = time.Hour
	keepWaiting   = 24 * time.Hour
)

// follow has each request decided whenever it changes.
func follow(env *loop.Env, decide func(*request) loop.Plan) *loop.Queue[string] {
	queue := loop.NewQueue(env, func(name string) loop.Plan {
		if r := client.Get[*request](env, object.Key{Name: name}); r != nil && r.DeletionTimestamp == nil {
			return decide(r)
		}
		return loop.Plan{}
	})
	loop.Watch(env, client.Scope{}, func(old, r *request) { queue.Add(loop.Latest(old, r).Name) })
	return queue
}

// conditionOf returns the first of these conditions that a request has, or nil.
func conditionOf(r *request, sorts ...certificatesv1.RequestConditionType) *condition {
	for _, sort := range sorts {
		for i, c := range r.Status.Conditions {
			if c.Type == sort {
				return &r.Status.Conditions[i]
			}
		}
	}
	return nil
}

func withCondition(r *request, sort certificatesv1.RequestConditionType, reason, message string) *request {
	r = object.Copy(r)
	r.Status.Conditions = append(r.Status.Conditions, condition{Type: sort, Status: corev1.ConditionTrue, Reason: reason, Message: message})
	return r
}

// Clean is the controller that deletes old requests.
func Clean(env *loop.Env) {
	follow(env, func(r *request) loop.Plan {
		if due := expiryOf(r); env.Now().Before(due) {
			return loop.Plan{WakeAt: due}
		}
		unchanged := &metav1.Preconditions{UID: &r.UID, ResourceVersion: &r.ResourceVersion}
		return loop.Do(loop.Write(client.DeleteWith(r, metav1.DeleteOptions{Preconditions: unchanged})))
	})
}

// expiryOf pays no heed to the certificate's own expiry, which is on another clock.
func expiryOf(r *request) time.Time {
	if refused := conditionOf(r, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed); refused != nil {
		return refused.LastUpdateTime.Add(keepConcluded)
	}
	switch approved := conditionOf(r, certificatesv1.CertificateApproved); {
	case approved == nil:
		return r.CreationTimestamp.Add(keepWaiting)
	case len(r.Status.Certificate) == 0:
		return approved.LastUpdateTime.Add(keepWaiting)
	default:
		return approved.LastUpdateTime.Add(keepConcluded)
	}
}
