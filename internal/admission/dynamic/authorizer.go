package dynamic

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

// clusterAuthorizer answers CEL's `authorizer`.
type clusterAuthorizer struct{}

func (clusterAuthorizer) Authorize(_ context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	decision := auth.Authorize(auth.Action{
		User: &auth.User{Name: asked.GetUser().GetName(), Groups: asked.GetUser().GetGroups()}, Verb: asked.GetVerb(),
		Resource: object.Resource{Group: asked.GetAPIGroup(), Resource: asked.GetResource()}, Subresource: asked.GetSubresource(),
		Key: object.Key{Namespace: asked.GetNamespace(), Name: asked.GetName()}, Path: asked.GetPath(),
	})
	if decision.Allowed {
		return authorizer.DecisionAllow, decision.Reason, nil
	}
	return authorizer.DecisionNoOpinion, decision.Reason, nil
}

func (w *write) userInfo() user.Info {
	if w.User == nil {
		return &user.DefaultInfo{}
	}
	return &user.DefaultInfo{Name: w.User.Name, Groups: w.User.Groups}
}

// requestResource is what `authorizer.requestResource` asks about.
type requestResource struct{ w *write }

func (r requestResource) GetName() string        { return r.w.Key.Name }
func (r requestResource) GetNamespace() string   { return r.w.namespace() }
func (r requestResource) GetSubresource() string { return r.w.Subresource }
func (r requestResource) GetResource() schema.GroupVersionResource {
	return r.w.Resource.WithVersion(r.w.Kind.Version)
}
