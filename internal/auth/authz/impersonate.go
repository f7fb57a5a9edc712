package authz

import (
	"context"
	"maps"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

const nodeOfToken = "authentication.kubernetes.io/node-name"

// Impersonate returns the user that the action's user becomes by claiming to be wanted. The
// verb "impersonate" allows that for any action. Failing that, "impersonate:MODE" allows it
// for the actions that "impersonate-on:MODE:VERB" names.
func (c Chain) Impersonate(ctx context.Context, a auth.Action, wanted auth.User) (*auth.User, error) {
	refusal := c.allowAll(ctx, claims(a.User, wanted, "impersonate", ""))
	if refusal == nil {
		return completed(wanted), nil
	}
	for _, mode := range constrainedModes(a.User, wanted) {
		onBehalf := a
		onBehalf.Verb = "impersonate-on:" + mode + ":" + a.Verb
		needed := append(claims(a.User, wanted, "impersonate:"+mode, authenticationv1.GroupName), onBehalf)
		node, isNode := nodeNamed(wanted)
		if isNode {
			needed[0].Resource.Resource, needed[0].Key.Name = "nodes", node
		}
		if mode == "associated-node" {
			needed[0].Key.Name = "*"
		}
		if c.allowAll(ctx, needed) == nil {
			if isNode {
				return auth.Node(node), nil
			}
			return completed(wanted), nil
		}
	}
	return nil, refusal
}

func (c Chain) allowAll(ctx context.Context, actions []auth.Action) error {
	for _, action := range actions {
		if decision := c.Authorize(ctx, action); !decision.Allowed {
			return action.Refusal(decision)
		}
	}
	return nil
}

func nodeNamed(user auth.User) (name string, is bool) {
	user.Groups = []string{auth.GroupNodes}
	return user.AsNode()
}

// constrainedModes returns the modes under which a user could be impersonated.
func constrainedModes(caller *auth.User, wanted auth.User) []string {
	_, isAccount := auth.AccountOf(wanted.Name)
	_, fromAccount := auth.AccountOf(caller.Name)
	switch node, isNode := nodeNamed(wanted); {
	case slices.Contains(wanted.Groups, auth.GroupMasters), slices.Contains(wanted.Groups, ""):
		return nil
	case !isNode && !isAccount:
		return []string{"user-info"}
	case wanted.UID != "" || len(wanted.Groups) > 0 || len(wanted.Extra) > 0:
		return nil
	case isAccount:
		return []string{"serviceaccount"}
	case fromAccount && slices.Equal(caller.Extra[nodeOfToken], []string{node}):
		return []string{"associated-node", "arbitrary-node"}
	default:
		return []string{"arbitrary-node"}
	}
}

// claims returns an action for each part of an identity, the name first.
func claims(caller *auth.User, wanted auth.User, verb, group string) (actions []auth.Action) {
	add := func(group, resource, subresource string, key object.Key) {
		actions = append(actions, auth.Action{
			User: caller, Verb: verb, Resource: object.Resource{Group: group, Resource: resource}, Version: "v1", Subresource: subresource, Key: key,
		})
	}
	if account, is := auth.AccountOf(wanted.Name); is {
		add(group, "serviceaccounts", "", account)
	} else {
		add(group, "users", "", object.Key{Name: wanted.Name})
	}
	if wanted.UID != "" {
		add(authenticationv1.GroupName, "uids", "", object.Key{Name: wanted.UID})
	}
	for _, name := range wanted.Groups {
		add(group, "groups", "", object.Key{Name: name})
	}
	for _, key := range slices.Sorted(maps.Keys(wanted.Extra)) {
		for _, value := range wanted.Extra[key] {
			add(authenticationv1.GroupName, "userextras", key, object.Key{Name: value})
		}
	}
	return actions
}

// completed adds the groups that go without saying.
func completed(user auth.User) *auth.User {
	if account, is := auth.AccountOf(user.Name); is && len(user.Groups) == 0 {
		user.Groups = auth.Account(account).Groups
	}
	implied := auth.GroupAuthenticated
	if user.Name == auth.Anonymous.Name || user.In(auth.GroupUnauthenticated) {
		implied = auth.GroupUnauthenticated
	}
	if !user.In(implied) {
		user.Groups = append(slices.Clip(user.Groups), implied)
	}
	return &user
}
