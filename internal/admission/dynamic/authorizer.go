package dynamic

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

// clusterAuthorizer answers CEL's `authorizer`.
type clusterAuthorizer struct{ auth.Authorizer }

func (c clusterAuthorizer) Authorize(ctx context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	who := asked.GetUser()
	action := auth.Action{
		User: &auth.User{Name: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: who.GetExtra()}, Verb: asked.GetVerb(),
		Resource: object.Resource{Group: asked.GetAPIGroup(), Resource: asked.GetResource()}, Version: asked.GetAPIVersion(),
		Subresource: asked.GetSubresource(), Key: object.Key{Namespace: asked.GetNamespace(), Name: asked.GetName()}, Path: asked.GetPath(),
	}
	// A selector that does not parse narrows nothing.
	if wanted, err := asked.GetFieldSelector(); err == nil {
		terms := make([]string, len(wanted))
		for i, term := range wanted {
			terms[i] = term.Field + string(term.Operator) + fields.EscapeValue(term.Value)
		}
		action.FieldSelector = strings.Join(terms, ",")
	}
	if wanted, err := asked.GetLabelSelector(); err == nil {
		action.LabelSelector = wanted.String()
	}
	switch decision := c.Authorizer.Authorize(ctx, action); {
	case decision.Allowed:
		return authorizer.DecisionAllow, decision.Reason, decision.Err
	case decision.Denied:
		return authorizer.DecisionDeny, decision.Reason, decision.Err
	default:
		return authorizer.DecisionNoOpinion, decision.Reason, decision.Err
	}
}

func (w *write) userInfo() user.Info {
	if w.User == nil {
		return &user.DefaultInfo{}
	}
	return &user.DefaultInfo{Name: w.User.Name, UID: w.User.UID, Groups: w.User.Groups, Extra: w.User.Extra}
}

// requestResource is what `authorizer.requestResource` asks about.
type requestResource struct{ w *write }

func (r requestResource) GetName() string        { return r.w.Key.Name }
func (r requestResource) GetNamespace() string   { return r.w.namespace() }
func (r requestResource) GetSubresource() string { return r.w.Subresource }
func (r requestResource) GetResource() schema.GroupVersionResource {
	return r.w.Resource.WithVersion(r.w.Kind.Version)
}
