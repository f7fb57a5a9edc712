// Package authz decides what a user may do, by asking authorizers in turn.
package authz

import (
	"context"
	"errors"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/nodeauth"
	"github.com/proa-project/proa/internal/auth/rbac"
	"github.com/proa-project/proa/internal/object"
)

// Chain asks its authorizers in turn, until one allows or denies.
type Chain []auth.Authorizer

// Builtin returns the default chain, which never leaves the process.
func Builtin(cluster object.Reader) Chain {
	return Chain{nodeauth.Authorizer{Cluster: cluster}, rbac.Authorizer{Cluster: cluster}}
}

// Authorize implements auth.Authorizer. Members of system:masters pass without a question,
// so that no mistake can lock them out.
func (c Chain) Authorize(ctx context.Context, a auth.Action) auth.Decision {
	if a.User.In(auth.GroupMasters) {
		return auth.Decision{Allowed: true}
	}
	var open auth.Decision
	for _, authorizer := range c {
		decision := authorizer.Authorize(ctx, a)
		if decision.Allowed || decision.Denied {
			return decision
		}
		open.Reason, open.Err = strings.Trim(open.Reason+"\n"+decision.Reason, "\n"), errors.Join(open.Err, decision.Err)
	}
	return open
}

// Rules lists what a user may do in a namespace, as far as the authorizers can tell.
func (c Chain) Rules(user *auth.User, namespace string) authorizationv1.SubjectRulesReviewStatus {
	status := authorizationv1.SubjectRulesReviewStatus{ResourceRules: []authorizationv1.ResourceRule{}, NonResourceRules: []authorizationv1.NonResourceRule{}}
	var rules []rbacv1.PolicyRule
	var problems error
	for _, authorizer := range c {
		switch authorizer := authorizer.(type) {
		case rbac.Authorizer:
			held, err := authorizer.Rules(user, namespace)
			rules, problems = append(rules, held...), errors.Join(problems, err)
		case nodeauth.Authorizer:
			if _, is := user.AsNode(); is {
				status.Incomplete, problems = true, errors.Join(problems, errors.New("node authorizer does not support user rule resolution"))
			}
		case *webhook:
			status.Incomplete, problems = true, errors.Join(problems, errors.New("webhook authorizer does not support user rule resolution"))
		case always:
			if authorizer {
				rules = append(rules, rbac.Everything...)
			}
		}
	}
	for _, rule := range rules {
		if len(rule.Resources) > 0 {
			status.ResourceRules = append(status.ResourceRules, authorizationv1.ResourceRule{
				Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames,
			})
		}
		if len(rule.NonResourceURLs) > 0 {
			status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
		}
	}
	if problems != nil {
		status.EvaluationError = problems.Error()
	}
	return status
}

// Close drops the connections to webhooks.
func (c Chain) Close() {
	for _, authorizer := range c {
		if hook, is := authorizer.(*webhook); is {
			hook.server.Close()
		}
	}
}

// always is AlwaysAllow if true, and else AlwaysDeny, which despite its name lets later
// authorizers speak. Neither lets in a caller without credentials.
type always bool

func (allows always) Authorize(_ context.Context, a auth.Action) auth.Decision {
	if !allows {
		return auth.Decision{Reason: "Everything is forbidden."}
	}
	return auth.Decision{Allowed: !a.User.In(auth.GroupUnauthenticated)}
}
