package ui

import (
	"context"
	"net/url"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/explain"
	"github.com/proa-project/proa/internal/pause"
)

// restFactor keeps surveys to a quarter of the time, however many pages ask.
const restFactor = 3

// surveyor has the latest survey.
type surveyor struct {
	mu            sync.Mutex
	began, rested time.Time
	report        *explain.Report
}

// problems answers with a survey that began after it was asked.
func (s *Server) problems(ctx context.Context, _ url.Values) (*explain.Report, error) {
	asked, last := time.Now(), &s.surveyor
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.began.After(asked) {
		return last.report, nil
	}
	// Waiting for the first lists is no work, and earns no rest.
	namespace := ""
	for _, c := range s.mirror.shown {
		if r := c.await(ctx); c.Resource == corev1.Resource("pods") {
			namespace = r.namespace
		}
	}
	if !pause.For(ctx, time.Until(last.rested)) {
		return nil, ctx.Err()
	}
	began := time.Now()
	report, err := explain.Survey(ctx, s.mirror, began, namespace)
	if err == nil {
		report.Aim(s.kubectlFlags)
		last.report, last.began, last.rested = report, began, time.Now().Add(restFactor*time.Since(began))
	}
	return report, err
}

func (s *Server) why(ctx context.Context, query url.Values) (*explain.Report, error) {
	t, key, err := s.named(ctx, query)
	if err != nil {
		return nil, err
	}
	report, err := explain.Object(ctx, s.mirror, time.Now(), t.Resource.Resource+"."+t.Group, key)
	if err == nil {
		report.Aim(s.kubectlFlags)
	}
	return report, err
}
