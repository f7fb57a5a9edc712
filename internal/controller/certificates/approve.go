package certificates

import (
	"cmp"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
)

// A requester who lacks the right may yet be given it, and is reviewed ever more seldom.
const (
	soonestReview = time.Second
	latestReview  = 15 * time.Minute
)

// ground is a right that gets a request approved, and what the approval then says.
type ground struct{ subresource, message string }

var (
	renewal = ground{"selfnodeclient", "Auto approving self kubelet client certificate after SubjectAccessReview."}
	joining = ground{"nodeclient", "Auto approving kubelet client certificate after SubjectAccessReview."}
)

// Approve is the controller that approves nodes' client certificates for those who may have them.
func Approve(env *loop.Env) {
	granted := map[types.UID]ground{}
	var queue *loop.Queue[string]
	queue = follow(env, func(r *request) loop.Plan {
		held, grounds := granted[r.UID], groundsFor(r)
		delete(granted, r.UID)
		switch {
		case len(grounds) == 0:
			return loop.Plan{}
		case held != ground{}:
			return loop.Do(loop.Write(client.UpdateSubresource(withCondition(r, certificatesv1.CertificateApproved, "AutoApproved", held.message), "approval")))
		}
		var reviews []loop.Step
		for _, each := range grounds {
			reviews = append(reviews, loop.Write(client.Create(reviewOf(r, each))).Done(func(result client.Result) {
				if result.Err == nil && result.Object.(*authorizationv1.SubjectAccessReview).Status.Allowed {
					granted[r.UID] = cmp.Or(granted[r.UID], each)
					queue.Add(r.Name)
				}
			}))
		}
		now := env.Now()
		return loop.Do(reviews...).WakeBy(now.Add(min(max(now.Sub(r.CreationTimestamp.Time), soonestReview), latestReview)))
	})
	loop.Watch(env, client.Scope{}, func(old, r *request) {
		if r == nil {
			delete(granted, old.UID)
		}
	})
}

// groundsFor returns the rights of which any one would get a request approved.
func groundsFor(r *request) []ground {
	if r.Spec.SignerName != certificatesv1.KubeAPIServerClientKubeletSignerName || len(r.Status.Certificate) > 0 ||
		conditionOf(r, certificatesv1.CertificateApproved, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed) != nil {
		return nil
	}
	switch asked, err := examine(r); {
	case err != nil:
		return nil
	case asked.Subject.CommonName == r.Spec.Username:
		return []ground{renewal, joining}
	default:
		return []ground{joining}
	}
}

func reviewOf(r *request, g ground) *authorizationv1.SubjectAccessReview {
	return &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: r.Spec.Username, UID: r.Spec.UID, Groups: r.Spec.Groups, Extra: auth.CopyExtra[authorizationv1.ExtraValue](r.Spec.Extra),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "create", Group: certificatesv1.GroupName, Version: "*", Resource: "certificatesigningrequests", Subresource: g.subresource,
		},
	}}
}
