package server

import (
	"net/http"
	"net/url"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
)

// impersonate replaces the user with the one that it asks to act as, if it may.
func (c *call) impersonate() error {
	var wanted auth.User
	asked := false
	for name, values := range c.r.Header {
		if !strings.HasPrefix(name, "Impersonate-") {
			continue
		}
		switch extra, isExtra := strings.CutPrefix(name, authenticationv1.ImpersonateUserExtraHeaderPrefix); {
		case name == authenticationv1.ImpersonateUserHeader:
			wanted.Name = values[0]
		case name == authenticationv1.ImpersonateUIDHeader:
			wanted.UID, asked = values[0], true
		case name == authenticationv1.ImpersonateGroupHeader:
			wanted.Groups, asked = values, true
		case isExtra:
			if wanted.Extra == nil {
				wanted.Extra, asked = map[string][]string{}, true
			}
			key, err := url.PathUnescape(strings.ToLower(extra))
			if err != nil {
				return apierrors.NewBadRequest("the header " + name + " is badly escaped")
			}
			wanted.Extra[key] = values
		}
		delete(c.r.Header, name) // or a server that the request is passed on to would act on it
	}
	switch {
	case wanted.Name == "" && asked:
		return apierrors.NewBadRequest("requested to impersonate groups, a UID or extras without impersonating a user name")
	case wanted.Name == "":
		return nil
	case c.User == auth.Anonymous:
		return errUnauthorized
	}
	user, err := c.API.Authorizer.Impersonate(c.ctx, c.asked(), wanted)
	if err == nil && c.needsCreateToo() {
		// Leave to impersonate for reads alone must not open a shell.
		_, err = c.API.Authorizer.Impersonate(c.ctx, c.askedAs("create"), wanted)
	}
	if err == nil {
		c.impersonator, c.User = c.User, user
	}
	return err
}

// authorize sets the call's decision, and returns an error unless that allows it.
func (c *call) authorize() error {
	action := c.asked()
	if c.decision = c.API.Authorizer.Authorize(c.ctx, action); c.decision.Allowed && c.needsCreateToo() {
		action = c.askedAs("create")
		c.decision = c.API.Authorizer.Authorize(c.ctx, action)
	}
	switch {
	case c.decision.Allowed:
		return nil
	case c.User == auth.Anonymous:
		return errUnauthorized
	}
	return action.Refusal(c.decision)
}

// asked returns the action as authorizers are told it, which is more than routing needs.
func (c *call) asked() auth.Action {
	action := c.Action
	if action.Resource.Resource == "" {
		return action
	}
	if c.r.Method == http.MethodHead {
		action.Verb = "get"
	}
	if action.Resource == kinds.Namespace.Resource() {
		action.Key.Namespace = action.Key.Name // so that a grant within a namespace can cover it
	}
	if action.Key.Name != "" || action.Verb == "create" {
		return action
	}
	action.FieldSelector, action.LabelSelector = c.query.Get("fieldSelector"), c.query.Get("labelSelector")
	if action.FieldSelector != "" && (action.Verb == "list" || action.Verb == "watch") {
		if selector, err := fields.ParseSelector(action.FieldSelector); err == nil {
			action.Key.Name, _ = selector.RequiresExactMatch("metadata.name")
		}
	}
	return action
}

func (c *call) askedAs(verb string) auth.Action {
	action := c.asked()
	action.Verb = verb
	return action
}

// needsCreateToo reports whether the request would open a stream into a Pod by another verb,
// as a WebSocket does. A node's own endpoint is a second way there.
func (c *call) needsCreateToo() bool {
	if c.Subresource == "" || c.Verb == "create" || c.Resource.Group != "" {
		return false
	}
	switch c.ResourcePath() {
	case "pods/exec", "pods/attach", "pods/portforward":
		return true
	case "nodes/proxy":
		return c.r.Header.Get("Upgrade") != ""
	}
	return false
}
