package node

import (
	"errors"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/volume"
)

const (
	// A token is replaced at this age, or at four fifths of its life if that is sooner.
	oldestToken     = 24 * time.Hour
	firstTokenRetry = 250 * time.Millisecond
)

// token is one that a Pod's volumes hold. Projections that ask for the same share it.
type token struct {
	audience string
	seconds  int64

	// value stays while a new one cannot be had. Until there is one, err says why.
	value    string
	expiry   metav1.Time
	err      error
	failures int
	dueAt    time.Time
}

func (s *podState) token(source *corev1.ServiceAccountTokenProjection) *token {
	seconds := *source.ExpirationSeconds
	if i := slices.IndexFunc(s.tokens, func(t *token) bool { return t.audience == source.Audience && t.seconds == seconds }); i >= 0 {
		return s.tokens[i]
	}
	s.tokens = append(s.tokens, &token{audience: source.Audience, seconds: seconds})
	return s.tokens[len(s.tokens)-1]
}

// tokenFor is the volume.Tokens of a Pod.
func (a *agent) tokenFor(state *podState, source *corev1.ServiceAccountTokenProjection) (string, error) {
	if a.simulated() {
		return "", nil
	}
	t := state.token(source)
	if t.value == "" {
		return "", t.err
	}
	return t.value, nil
}

// requestTokens asks for those that are missing or due.
func (a *agent) requestTokens(state *podState, volumes []*corev1.Volume) (steps []loop.Step) {
	if a.simulated() {
		return nil
	}
	for _, v := range volumes {
		for _, source := range volume.Sources(v) {
			if source.ServiceAccountToken != nil {
				state.token(source.ServiceAccountToken)
			}
		}
	}
	for _, t := range state.tokens {
		if !a.env.Now().Before(t.dueAt) {
			steps = append(steps, a.requestToken(state, t))
		}
	}
	return steps
}

func (a *agent) requestToken(state *podState, t *token) loop.Step {
	return loop.Write(client.RequestToken(state.pod, t.audience, t.seconds)).Optional().Done(func(result client.Result) {
		a.lifecycles.Add(state.uid)
		if errors.Is(result.Err, loop.ErrSkipped) {
			return
		}
		if result.Err != nil {
			t.err = fmt.Errorf("failed to fetch token: %w", result.Err)
			t.dueAt = a.env.Now().Add(min(firstTokenRetry<<min(t.failures, 10), retryLimit))
			if t.failures++; t.value != "" {
				a.env.Record(loop.Warning(state.pod, "FailedMount", "The token of the Pod's ServiceAccount cannot be renewed: %v", result.Err))
			}
			return
		}
		issued := result.Object.(*authenticationv1.TokenRequest)
		t.expiry = issued.Status.ExpirationTimestamp
		life := time.Duration(*issued.Spec.ExpirationSeconds) * time.Second
		t.value, t.err, t.failures, t.dueAt = issued.Status.Token, nil, 0, a.env.Now().Add(min(life/5*4, oldestToken))
	})
}
