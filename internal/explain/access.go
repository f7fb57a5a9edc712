package explain

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/rbac"
	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
)

// Question asks whether somebody may do something.
type Question struct {
	User   string
	Groups []string
	Verb   string
	// Target is a path, or else KIND or KIND/NAME.
	Target, Subresource string
	// Namespace is empty for all.
	Namespace string
}

var usualVerbs = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "bind", "escalate", "impersonate", "approve", "sign", "use", "*"}

// onlyInRules are the resources that rights are given on, and that no server lists.
var onlyInRules = map[string]object.Resource{
	"*": {Group: "*", Resource: "*"}, "users": {Resource: "users"}, "groups": {Resource: "groups"}, "uids": {Group: "authentication.k8s.io", Resource: "uids"},
	"signers": {Group: "certificates.k8s.io", Resource: "signers"}, "signers.certificates.k8s.io": {Group: "certificates.k8s.io", Resource: "signers"},
}

// Access names the binding that allows it, or the smallest Role that would.
func Access(ctx context.Context, source Source, question Question) (*Report, error) {
	q, err := begin(ctx, source, time.Time{})
	if err != nil {
		return nil, err
	}
	action, err := q.actionOf(question)
	if err != nil {
		return nil, err
	}
	what := cmp.Or(action.Path, strings.TrimSuffix(action.ResourcePath()+" "+action.Key.Name, " "))
	if action.Key.Namespace != "" {
		what += " in " + action.Key.Namespace
	}
	deed := fmt.Sprintf("%s %s", action.Verb, what)

	var byRoles auth.Decision
	readable := q.sees(func() { byRoles = rbac.Authorizer{Cluster: q}.Authorize(ctx, action) })
	// The server has the last word, since it may have other authorizers.
	answer, err := source.Review(ctx, reviewOf(action))
	switch {
	case err != nil && !readable && !byRoles.Allowed:
		return nil, fmt.Errorf("you may neither ask the server about others, nor read the roles: %w", err)
	case err != nil:
		q.miss("ask the server, which may have other authorizers than RBAC", err)
		answer.Allowed = byRoles.Allowed || action.User.In(auth.GroupMasters)
	}
	subject := fmt.Sprintf("the right of %s to %s", question.User, deed)
	if answer.Allowed {
		if action.User.In(auth.GroupMasters) {
			answer.Reason = "the group " + auth.GroupMasters + " may do anything"
		}
		if err == nil {
			q.unseen = nil // the server has said so
		}
		q.note("Allowed: %s.", strings.TrimPrefix(cmp.Or(answer.Reason, byRoles.Reason, "by an authorizer that gives no reason"), "RBAC: allowed "))
		return q.report(subject, nil)
	}
	problem := Problem{
		Cause: Forbidden, Summary: fmt.Sprintf("No binding lets %s %s.", question.User, deed), Chain: []Link{{Ref{Kind: "User", Name: question.User}, "may not " + deed}},
		Evidence: nonEmpty("It counts as being in the groups "+strings.Join(action.User.Groups, ", ")+".", cmp.Or(answer.Reason, byRoles.Reason)),
		Fixes:    []Fix{smallestRole(action)},
	}
	if answer.Denied {
		problem.Summary, problem.Fixes = fmt.Sprintf("An authorizer denies that %s %s, whatever the roles say.", question.User, deed), nil
	}
	if account, is := auth.AccountOf(question.User); is && q.lacks(corev1.Resource("serviceaccounts"), account) {
		problem.Evidence = append(problem.Evidence, "That ServiceAccount does not exist"+cmp.Or(nearest.Hint(account.Name, q.names(corev1.Resource("serviceaccounts"), account.Namespace)), "."))
	}
	return q.report(subject, []Problem{problem})
}

func (q *inquiry) actionOf(question Question) (auth.Action, error) {
	user := &auth.User{Name: question.User}
	if account, is := auth.AccountOf(question.User); is {
		user = auth.Account(account)
	}
	implied := auth.GroupAuthenticated
	if user.Name == auth.Anonymous.Name {
		implied = auth.GroupUnauthenticated
	}
	user.Groups = slices.Compact(slices.Sorted(slices.Values(slices.Concat(user.Groups, question.Groups, []string{implied}))))
	action := auth.Action{User: user, Verb: question.Verb, Subresource: question.Subresource}
	if strings.HasPrefix(question.Target, "/") {
		action.Path = question.Target
		return action, nil
	}
	// Any word can be a verb, so only one that is near a usual one is taken for a mistake.
	if hint := nearest.Hint(action.Verb, usualVerbs); hint != "" && !slices.Contains(usualVerbs, action.Verb) {
		return action, fmt.Errorf("%q is not a verb%s", action.Verb, hint)
	}
	kind, name, _ := strings.Cut(question.Target, "/")
	t, err := q.types.Named(kind)
	if resource, known := onlyInRules[kind]; known {
		t, err = inspect.Type{Resource: resource, Namespaced: kind == "*"}, nil
	} else if before, subresource, has := strings.Cut(name, "/"); has {
		name, action.Subresource = before, subresource
	}
	if action.Resource, action.Key.Name = t.Resource, name; slices.Contains(t.Subresources, name) && action.Subresource == "" {
		action.Subresource, action.Key.Name = name, ""
	}
	if t.Namespaced {
		action.Key.Namespace = question.Namespace
	}
	return action, err
}

func reviewOf(action auth.Action) authorizationv1.SubjectAccessReviewSpec {
	review := authorizationv1.SubjectAccessReviewSpec{User: action.User.Name, Groups: action.User.Groups}
	if action.Path != "" {
		review.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: action.Verb, Path: action.Path}
	} else {
		review.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: action.Verb, Group: action.Resource.Group, Resource: action.Resource.Resource, Subresource: action.Subresource, Namespace: action.Key.Namespace, Name: action.Key.Name,
		}
	}
	return review
}

func smallestRole(action auth.Action) Fix {
	rule := rbacv1.PolicyRule{Verbs: []string{action.Verb}, NonResourceURLs: []string{action.Path}}
	if action.Path == "" {
		rule = rbacv1.PolicyRule{Verbs: rule.Verbs, APIGroups: []string{action.Resource.Group}, Resources: []string{action.ResourcePath()}}
		// The name of what is to be created is not known when the right is checked.
		if action.Verb != "create" || action.Subresource != "" {
			rule.ResourceNames = nonEmpty(action.Key.Name)
		}
	}
	subject, kind := rbacv1.Subject{Kind: rbacv1.UserKind, APIGroup: rbacv1.GroupName, Name: action.User.Name}, "Role"
	if account, is := auth.AccountOf(action.User.Name); is {
		subject = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}
	}
	if action.Key.Namespace == "" {
		kind = "ClusterRole"
	}
	name := strings.Join([]string{subject.Name, action.Verb, action.ResourcePath(), action.Path, action.Key.Name}, " ")
	key := object.Key{Namespace: action.Key.Namespace, Name: strings.Trim(regexp.MustCompile(`[^a-zA-Z0-9.]+`).ReplaceAllString(name, "-"), "-")}
	version := rbacv1.SchemeGroupVersion.String()
	return fix("Grant just that.", create(version, kind, key, tree{"rules": []any{rule}}), create(version, kind+"Binding", key, tree{
		"subjects": []any{subject}, "roleRef": rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: key.Name},
	}))
}
