package auth

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/object"
)

// Action is what a user asks to do: to a resource, or else to a path.
type Action struct {
	User *User
	Verb string

	Resource             object.Resource
	Version, Subresource string
	Key                  object.Key
	// FieldSelector and LabelSelector narrow a request for many objects.
	FieldSelector, LabelSelector string

	Path string
}

// Decision is an answer, and why. One that neither allows nor denies leaves the question open.
type Decision struct {
	Allowed, Denied bool
	Reason          string
	// Err is what kept an authorizer from knowing better.
	Err error
}

// Authorizer decides. It is safe for concurrent use.
type Authorizer interface {
	Authorize(ctx context.Context, a Action) Decision
}

// ResourcePath returns the resource as a rule names it, such as "pods/log".
func (a Action) ResourcePath() string {
	if a.Subresource == "" {
		return a.Resource.Resource
	}
	return a.Resource.Resource + "/" + a.Subresource
}

// Refusal returns the error for an action that a decision did not allow.
func (a Action) Refusal(d Decision) error {
	if d.Err != nil && !d.Denied && d.Reason == "" {
		return apierrors.NewInternalError(d.Err)
	}
	text := fmt.Sprintf("User %q cannot %s path %q", a.User.Name, a.Verb, a.Path)
	if a.Resource.Resource != "" {
		scope := "at the cluster scope"
		if a.Key.Namespace != "" {
			scope = fmt.Sprintf("in the namespace %q", a.Key.Namespace)
		}
		text = fmt.Sprintf("User %q cannot %s resource %q in API group %q %s", a.User.Name, a.Verb, a.ResourcePath(), a.Resource.Group, scope)
	}
	if d.Reason != "" {
		text += ": " + d.Reason
	}
	return apierrors.NewForbidden(a.Resource, a.Key.Name, errors.New(text))
}
