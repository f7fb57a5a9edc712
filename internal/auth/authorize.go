package auth

import (
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"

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
	selfReviews    = []object.Resource{
		{Group: "authentication.k8s.io", Resource: "selfsubjectreviews"},
		{Group: "authorization.k8s.io", Resource: "selfsubjectaccessreviews"},
		{Group: "authorization.k8s.io", Resource: "selfsubjectrulesreviews"},
	}
)

// Authorize denies whatever it has no reason to allow.
func Authorize(a Action) Decision {
	reads := a.Verb == "get" && a.Resource.Resource == ""
	switch {
	case a.User.In(GroupMasters):
		return Decision{true, "members of " + GroupMasters + " may do anything"}
	case reads && slices.Contains(publicPaths, a.Path):
		return Decision{true, "anyone may read health and version"}
	case reads && a.User.In(GroupAuthenticated) && isDiscovery(a.Path):
		return Decision{true, "any authenticated user may read discovery"}
	case a.Verb == "create" && a.Subresource == "" && a.User.In(GroupAuthenticated) && slices.Contains(selfReviews, a.Resource):
		return Decision{true, "any authenticated user may ask about itself"}
	}
	return Decision{false, a.refusal()}
}

// Rules lists what Authorize allows an authenticated user.
func Rules(user *User) authorizationv1.SubjectRulesReviewStatus {
	if all := []string{"*"}; user.In(GroupMasters) {
		return authorizationv1.SubjectRulesReviewStatus{
			ResourceRules:    []authorizationv1.ResourceRule{{Verbs: all, APIGroups: all, Resources: all}},
			NonResourceRules: []authorizationv1.NonResourceRule{{Verbs: all, NonResourceURLs: all}},
		}
	}
	paths := slices.Clone(publicPaths)
	for _, root := range discoveryRoots {
		paths = append(paths, root, root+"/*")
	}
	rules := authorizationv1.SubjectRulesReviewStatus{NonResourceRules: []authorizationv1.NonResourceRule{{Verbs: []string{"get"}, NonResourceURLs: paths}}}
	for _, review := range selfReviews {
		rules.ResourceRules = append(rules.ResourceRules, authorizationv1.ResourceRule{
			Verbs: []string{"create"}, APIGroups: []string{review.Group}, Resources: []string{review.Resource},
		})
	}
	return rules
}

func isDiscovery(path string) bool {
	return slices.ContainsFunc(discoveryRoots, func(root string) bool {
		return path == root || strings.HasPrefix(path, root+"/")
	})
}

func (a Action) refusal() string {
	if a.Resource.Resource == "" {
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
