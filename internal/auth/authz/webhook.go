package authz

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/apiserver/pkg/authorization/cel"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/configfile"
)

const (
	rememberedAnswers = 8192
	maxAnswerBytes    = 1 << 20
)

// webhook asks another server, with a SubjectAccessReview.
type webhook struct {
	server      *configfile.Webhook
	version     string
	conditions  cel.CELMatcher
	failsClosed bool

	answers                *cache.LRUExpireCache
	allowedTTL, refusedTTL time.Duration
}

type clock func() time.Time

func (c clock) Now() time.Time { return c() }

func newWebhook(config *configv1.WebhookConfiguration, path *field.Path, now func() time.Time) (auth.Authorizer, error) {
	connection := path.Child("connectionInfo")
	switch version := config.SubjectAccessReviewVersion; {
	case version != "v1" && version != "v1beta1":
		return nil, field.NotSupported(path.Child("subjectAccessReviewVersion"), version, []string{"v1", "v1beta1"})
	case config.Timeout.Duration <= 0 || config.Timeout.Duration > longestTimeout:
		return nil, field.Invalid(path.Child("timeout"), config.Timeout.Duration.String(), "must be above 0s and at most 30s")
	case config.FailurePolicy != configv1.FailurePolicyDeny && config.FailurePolicy != configv1.FailurePolicyNoOpinion:
		return nil, field.NotSupported(path.Child("failurePolicy"), config.FailurePolicy, []string{"Deny", "NoOpinion"})
	case config.ConnectionInfo.Type != "KubeConfigFile":
		return nil, field.NotSupported(connection.Child("type"), config.ConnectionInfo.Type, []string{"KubeConfigFile"})
	case config.ConnectionInfo.KubeConfigFile == nil:
		return nil, field.Required(connection.Child("kubeConfigFile"), "")
	}
	w := &webhook{
		version: config.SubjectAccessReviewVersion, failsClosed: config.FailurePolicy == configv1.FailurePolicyDeny,
		answers:    cache.NewLRUExpireCacheWithClock(rememberedAnswers, clock(now)),
		allowedTTL: timeToLive(config.CacheAuthorizedRequests, config.AuthorizedTTL.Duration, defaultAllowedTTL),
		refusedTTL: timeToLive(config.CacheUnauthorizedRequests, config.UnauthorizedTTL.Duration, defaultRefusedTTL),
	}
	var err error
	if w.server, err = configfile.ReadWebhook(*config.ConnectionInfo.KubeConfigFile, config.Timeout.Duration); err != nil {
		return nil, field.Invalid(connection.Child("kubeConfigFile"), *config.ConnectionInfo.KubeConfigFile, err.Error())
	}
	return w, w.compile(config.MatchConditions, path.Child("matchConditions"))
}

func timeToLive(caches *bool, given, standard time.Duration) time.Duration {
	if caches != nil && !*caches {
		return 0
	}
	return cmp.Or(given, standard)
}

func (w *webhook) compile(conditions []configv1.WebhookMatchCondition, path *field.Path) error {
	if len(conditions) == 0 {
		return nil
	}
	compiler := cel.NewDefaultCompiler()
	w.conditions.UsesFieldSelector, w.conditions.UsesLabelSelector = true, true
	for i, condition := range conditions {
		compiled, err := compiler.CompileCELExpression(&cel.SubjectAccessReviewMatchCondition{Expression: condition.Expression})
		if err != nil {
			return field.Invalid(path.Index(i).Child("expression"), condition.Expression, err.Error())
		}
		w.conditions.CompilationResults = append(w.conditions.CompilationResults, compiled)
	}
	return nil
}

// Authorize implements auth.Authorizer.
func (w *webhook) Authorize(ctx context.Context, a auth.Action) auth.Decision {
	status, err := w.answer(ctx, &authorizationv1.SubjectAccessReview{Spec: reviewOf(a)})
	switch {
	case err != nil:
		return auth.Decision{Denied: w.failsClosed, Err: fmt.Errorf("the authorization webhook failed: %w", err)}
	case status.Allowed && status.Denied:
		return auth.Decision{Denied: true, Reason: status.Reason, Err: errors.New("the authorization webhook both allowed and denied")}
	}
	return auth.Decision{Allowed: status.Allowed, Denied: status.Denied, Reason: status.Reason}
}

func (w *webhook) answer(ctx context.Context, review *authorizationv1.SubjectAccessReview) (status authorizationv1.SubjectAccessReviewStatus, err error) {
	if len(w.conditions.CompilationResults) > 0 {
		if concerned, err := w.conditions.Eval(ctx, review); !concerned || err != nil {
			return status, err
		}
	}
	question, err := w.encode(review.Spec)
	if err != nil {
		return status, err
	}
	key := sha256.Sum256(question)
	if known, is := w.answers.Get(key); is {
		return known.(authorizationv1.SubjectAccessReviewStatus), nil
	}
	if status, err = w.ask(ctx, question); err != nil {
		return status, err
	}
	ttl := w.refusedTTL
	if status.Allowed {
		ttl = w.allowedTTL
	}
	if ttl > 0 {
		w.answers.Add(key, status, ttl)
	}
	return status, nil
}

func (w *webhook) encode(spec authorizationv1.SubjectAccessReviewSpec) ([]byte, error) {
	either := struct {
		authorizationv1.SubjectAccessReviewSpec
		BetaGroups []string `json:"group,omitempty"` // all that differs between the versions
	}{SubjectAccessReviewSpec: spec}
	if w.version == "v1beta1" {
		either.BetaGroups, either.Groups = spec.Groups, nil
	}
	return json.Marshal(map[string]any{"apiVersion": authorizationv1.GroupName + "/" + w.version, "kind": "SubjectAccessReview", "spec": either})
}

func (w *webhook) ask(ctx context.Context, question []byte) (status authorizationv1.SubjectAccessReviewStatus, err error) {
	response, err := w.server.Post(ctx, question)
	if err != nil {
		return status, err
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	if response.StatusCode/100 != 2 {
		return status, fmt.Errorf("it answered %s", response.Status)
	}
	var answer authorizationv1.SubjectAccessReview
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer)
	return answer.Status, err
}
