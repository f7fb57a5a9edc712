package rehearse

import (
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	v2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/explain"
	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

// why returns the first answer that has a problem, or else the first. It is nil if all the suspects are gone.
func (r *run) why(suspects []scenario.Ref) (first *explain.Report, err error) {
	for _, ref := range suspects {
		if r.get(ref) == nil {
			continue
		}
		answer, err := explain.Object(r.ctx, source{r.cluster.API}, r.clock.Now(), ref.Kind.Resource().String(), ref.Key)
		if err != nil || len(answer.Problems) > 0 {
			return answer, err
		}
		if first == nil {
			first = answer
		}
	}
	return first, nil
}

func (r *run) autoscalersOf(workloads []scenario.Ref) (found []scenario.Ref) {
	for _, a := range client.List[*v2.HorizontalPodAutoscaler](r.admin, object.Query{}) {
		if slices.ContainsFunc(r.scaledBy(a), func(ref scenario.Ref) bool { return slices.Contains(workloads, ref) }) {
			found = append(found, scenario.RefTo(a))
		}
	}
	return found
}

// source is an explain.Source that reads the store in place.
type source struct{ api *api.API }

func (s source) Types(context.Context) (all inspect.Types, _ error) {
	for _, kind := range s.api.Catalog().Stored {
		t := inspect.Type{Resource: kind.Resource(), Version: kind.Version, Kind: kind.Kind, Namespaced: kind.Namespaced, Verbs: []string{"get", "list", "delete"}}
		if kind.Custom == nil {
			t.Builtin = kind
		}
		all = append(all, t)
	}
	return all, nil
}

func (s source) Get(_ context.Context, t inspect.Type, key object.Key) (object.Object, error) {
	if obj := s.api.Reader().Get(t.Resource, key); obj != nil {
		return obj, nil
	}
	return nil, apierrors.NewNotFound(t.Resource, key.Name)
}

func (s source) List(_ context.Context, t inspect.Type, namespace string) ([]object.Object, string, error) {
	return s.api.Reader().List(t.Resource, object.Query{Namespace: namespace}), "", nil
}

// Logs has none, as a simulated container prints nothing.
func (source) Logs(context.Context, object.Key, string, bool, int) (string, error) { return "", nil }

func (s source) TryDelete(ctx context.Context, t inspect.Type, key object.Key) error {
	return s.api.Write(ctx, api.Request{Verb: api.Delete, Kind: s.api.Catalog().StoredAs(t.Resource), Key: key, DryRun: true, User: admin()})[0].Err
}

func (source) Review(context.Context, authorizationv1.SubjectAccessReviewSpec) (authorizationv1.SubjectAccessReviewStatus, error) {
	return authorizationv1.SubjectAccessReviewStatus{}, apierrors.NewServiceUnavailable("a rehearsal does not copy roles")
}
