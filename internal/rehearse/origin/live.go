package origin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// Lister is all that a copy may do to a cluster. An *inspect.Cluster is one, and lists Secrets
// without their values.
type Lister interface {
	Types(ctx context.Context) (inspect.Types, error)
	List(ctx context.Context, t inspect.Type, namespace string) ([]object.Object, string, error)
}

type reading struct {
	from    Lister
	objects []object.Object
	// wanted queues the kinds that objects depend on. named holds all that ever were in it, and whole those that were read.
	wanted       []schema.GroupKind
	named, whole sets.Set[schema.GroupKind]
	denied       []string
}

// Live copies a running cluster. Of its custom resources it reads only those that others depend on.
func Live(ctx context.Context, from Lister, now func() time.Time) (*Copy, error) {
	served, err := from.Types(ctx)
	if err != nil {
		return nil, err
	}
	r := &reading{from: from, named: sets.New[schema.GroupKind](), whole: sets.New[schema.GroupKind]()}
	// What is owned is read before its owner, so that nothing made meanwhile seems an orphan.
	rank := func(t inspect.Type) int {
		return -slices.Index([]*kinds.Kind{kinds.Job, kinds.ControllerRevision, kinds.ReplicaSet, kinds.Pod, kinds.EndpointSlice, kinds.ResourceClaim}, t.Builtin)
	}
	for _, t := range slices.SortedStableFunc(slices.Values(served), func(a, b inspect.Type) int { return rank(a) - rank(b) }) {
		if t.Builtin != nil && bears(t.Builtin) {
			if err := r.read(ctx, t); err != nil {
				return nil, err
			}
		}
	}
	for ; len(r.wanted) > 0; r.wanted = r.wanted[1:] {
		if t, found := served.OfKind(r.wanted[0].Group+"/", r.wanted[0].Kind); found && t.Builtin == nil && slices.ContainsFunc(r.objects, defines(t)) {
			if err := r.read(ctx, t); err != nil {
				return nil, err
			}
		}
	}
	c := &Copy{Taken: now().Truncate(time.Second).Add(time.Second), KnowsSecrets: r.whole.Has(schema.GroupKind{Kind: kinds.Secret.Kind})}
	if len(r.denied) > 0 {
		c.LeftOut = append(c.LeftOut, "You may not list these in all namespaces, so the copy has none: "+strings.Join(r.denied, ", ")+".")
	}
	return c, c.build(r.objects, r.whole)
}

func defines(t inspect.Type) func(object.Object) bool {
	return func(obj object.Object) bool {
		return obj.GetName() == t.String() && obj.GetObjectKind().GroupVersionKind().Kind == kinds.CustomResourceDefinition.Kind
	}
}

func (r *reading) read(ctx context.Context, t inspect.Type) error {
	objects, _, err := r.from.List(ctx, t, "")
	switch {
	case apierrors.IsForbidden(err) && (t.Builtin == nil || !essential(t.Builtin)):
		// Without its definition, the garbage collector leaves what such an object owns alone.
		r.denied, r.objects = append(r.denied, t.String()), slices.DeleteFunc(r.objects, defines(t))
	case err != nil:
		return fmt.Errorf("copying the cluster's %s: %w", t.Resource, err)
	default:
		r.objects = append(r.objects, objects...)
		r.whole.Insert(schema.GroupKind{Group: t.Group, Kind: t.Kind})
	}
	for _, obj := range objects {
		for _, kind := range dependencies(obj) {
			if !r.named.Has(kind) {
				r.named.Insert(kind)
				r.wanted = append(r.wanted, kind)
			}
		}
	}
	return nil
}

// dependencies returns the kinds that a built-in controller looks up for an object's sake.
func dependencies(obj object.Object) (all []schema.GroupKind) {
	add := func(apiVersion, kind string) {
		all = append(all, schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind())
	}
	for _, ref := range obj.GetOwnerReferences() {
		add(ref.APIVersion, ref.Kind)
	}
	var params *admissionv1.ParamKind
	switch obj := obj.(type) {
	case *autoscalingv2.HorizontalPodAutoscaler:
		add(obj.Spec.ScaleTargetRef.APIVersion, obj.Spec.ScaleTargetRef.Kind)
	case *admissionv1.ValidatingAdmissionPolicy:
		params = obj.Spec.ParamKind
	case *admissionv1.MutatingAdmissionPolicy:
		params = obj.Spec.ParamKind
	}
	if params != nil {
		add(params.APIVersion, params.Kind)
	}
	return all
}
