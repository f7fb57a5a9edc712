package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/proa-project/proa/internal/object"
)

// Action is what a user asks to do: to a resource, or else to a path.
type Action struct {
	User *User
	Verb string

	Resource    object.Resource
	Subresource string
	Key         object.Key

	Path string
}

// Decision is the answer, and why.
type Decision struct {
	Allowed bool
	Reason  string
}

var (
	publicPaths    = []string{"/healthz", "/livez", "/readyz", "/version", "/version/"}
	discoveryRoots = []string{"/api", "/apis", "/openapi"}
)

// Authorize denies whatever it has no reason to allow.
func Authorize(a Action) Decision {
	reads := a.Verb == "get" && a.Resource.Empty()
	switch {
	case a.User.In(GroupMasters):
		return Decision{true, "members of " + GroupMasters + " may do anything"}
	case reads && slices.Contains(publicPaths, a.Path):
		return Decision{true, "anyone may read health and version"}
	case reads && a.User.In(GroupAuthenticated) && isDiscovery(a.Path):
		return Decision{true, "any authenticated user may read discovery"}
	}
	return Decision{false, a.refusal()}
}

func isDiscovery(path string) bool {
	return slices.ContainsFunc(discoveryRoots, func(root string) bool {
		return path == root || strings.HasPrefix(path, root+"/")
	})
}

func (a Action) refusal() string {
	if a.Resource.Empty() {
		return fmt.Sprintf("User %q cannot %s path %q", a.User.Name, a.Verb, a.Path)
	}
	resource, scope := a.Resource.Resource, "at the cluster scope"
	if a.Subresource != "" {
		resource += "/" + a.Subresource
	}
	if a.Key.Namespace != "" {
		scope = fmt.Sprintf("in the namespace %q", a.Key.Namespace)
	}
	return fmt.Sprintf("User %q cannot %s resource %q in API group %q %s", a.User.Name, a.Verb, resource, a.Resource.Group, scope)
}
