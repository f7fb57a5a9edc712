// Package explain says why something in a cluster is stuck. It follows owners and references
// from a symptom to its root, and asks the scheduler's, the policies' and the authorizer's own
// functions. What it cannot read it names, and draws no conclusion from.
package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
)

// Source is a cluster. An *inspect.Cluster is one.
type Source interface {
	Types(ctx context.Context) (inspect.Types, error)
	Get(ctx context.Context, t inspect.Type, key object.Key) (object.Object, error)
	List(ctx context.Context, t inspect.Type, namespace string) ([]object.Object, string, error)
	Logs(ctx context.Context, pod object.Key, container string, previous bool, lines int) (string, error)
	TryDelete(ctx context.Context, t inspect.Type, key object.Key) error
	Review(ctx context.Context, asked authorizationv1.SubjectAccessReviewSpec) (authorizationv1.SubjectAccessReviewStatus, error)
}

// patience is how long something may take that usually takes a moment, before it is a problem.
const patience = time.Minute

// inquiry is the work on one question.
type inquiry struct {
	*view
	now time.Time
	// subject is the object that was asked about, if one was. Its having been stopped on purpose
	// is then the answer, and otherwise no problem.
	subject types.UID
	notes   []string
	// known has the problems of each object, which are none while it is being looked at.
	known  map[types.UID][]Problem
	placed *picture
}

func begin(ctx context.Context, source Source, now time.Time) (*inquiry, error) {
	all, err := source.Types(ctx)
	if err != nil {
		return nil, err
	}
	return &inquiry{view: newView(ctx, source, all), now: now, known: map[types.UID][]Problem{}}, nil
}

func (q *inquiry) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(q.notes, text) {
		q.notes = append(q.notes, text)
	}
}

// report fails if the connection did, since silence would then pass for health.
func (q *inquiry) report(subject string, problems []Problem) (*Report, error) {
	return &Report{Subject: subject, Problems: merged(problems), Notes: q.notes, Unseen: q.unseen}, q.broken
}

// Object explains one. Its kind is as kubectl takes it.
func Object(ctx context.Context, source Source, now time.Time, kind string, key object.Key) (*Report, error) {
	q, err := begin(ctx, source, now)
	if err != nil {
		return nil, err
	}
	obj, err := q.named(kind, key)
	if missing, is := errors.AsType[notFound](err); is && missing.Kind == "Pod" {
		if problems := q.vanished(key); problems != nil {
			return q.report(missing.String(), problems)
		}
	}
	if err != nil {
		return nil, err
	}
	q.subject = obj.GetUID()
	problems := q.explain(obj)
	if replicas, scales := replicasOf(obj); len(problems) == 0 && scales && replicas == 0 && metav1.GetControllerOf(obj) == nil {
		problems = q.scaledToZero(obj, true, "")
	} else if set, is := obj.(*appsv1.DaemonSet); len(problems) == 0 && is && set.Status.DesiredNumberScheduled == 0 {
		problems = q.nowhere(set)
	}
	if len(problems) == 0 && obj.GetDeletionTimestamp() == nil {
		problems = q.undeletable(obj)
	}
	return q.report(refTo(obj).String(), problems)
}

type notFound struct {
	Ref
	hint string
}

func (e notFound) Error() string {
	if e.Namespace == "" {
		return fmt.Sprintf("there is no %v%s", e.Ref, e.hint)
	}
	return fmt.Sprintf("there is no %v in the namespace %s%s", e.Ref, e.Namespace, e.hint)
}

// named returns an object that a user has named, or an error with near matches.
func (q *inquiry) named(kind string, key object.Key) (object.Object, error) {
	t, err := q.types.Named(kind)
	if err != nil {
		return nil, err
	}
	if !t.Namespaced {
		key.Namespace = ""
	}
	obj, err := q.source.Get(q.ctx, t, key)
	if !apierrors.IsNotFound(err) {
		return obj, err
	}
	missing := notFound{Ref{t.Group, t.Kind, key.Namespace, key.Name}, nearest.Hint(key.Name, q.names(t.Resource, key.Namespace))}
	if missing.hint == "" && t.Namespaced {
		if elsewhere := q.List(t.Resource, object.Query{Name: key.Name}); len(elsewhere) > 0 {
			missing.hint = ": did you mean the one in " + elsewhere[0].GetNamespace() + "?"
		}
	}
	return nil, missing
}

// explain returns an object's problems, each with a chain that begins at it.
func (q *inquiry) explain(obj object.Object) []Problem {
	problems, seen := q.known[obj.GetUID()]
	if !seen {
		q.known[obj.GetUID()] = nil
		problems = append([]Problem(nil), q.examine(obj)...) // none is nil
		q.known[obj.GetUID()] = problems
	}
	return problems
}

func (q *inquiry) examine(obj object.Object) []Problem {
	if obj.GetDeletionTimestamp() != nil {
		return q.terminating(obj)
	}
	switch obj := obj.(type) {
	case *corev1.Pod:
		return q.pod(obj)
	case *corev1.Node:
		return q.node(obj)
	case *appsv1.Deployment:
		return q.deployment(obj)
	case *appsv1.ReplicaSet:
		return q.replicas(obj, *obj.Spec.Replicas, obj.Status.Replicas, obj.Status.ReadyReplicas)
	case *corev1.ReplicationController:
		return q.replicas(obj, *obj.Spec.Replicas, obj.Status.Replicas, obj.Status.ReadyReplicas)
	case *appsv1.DaemonSet:
		return q.replicas(obj, obj.Status.DesiredNumberScheduled, obj.Status.CurrentNumberScheduled, obj.Status.NumberReady)
	case *appsv1.StatefulSet:
		return q.statefulSet(obj)
	case *batchv1.Job:
		return q.job(obj)
	case *batchv1.CronJob:
		return q.cronJob(obj)
	case *policyv1.PodDisruptionBudget:
		return q.budget(obj, obj.UID == q.subject)
	case *corev1.PersistentVolumeClaim:
		return q.volumeClaim(obj)
	case *resourcev1.ResourceClaim:
		return q.deviceClaim(obj)
	case *autoscalingv2.HorizontalPodAutoscaler:
		return q.autoscaler(obj)
	case *corev1.Service:
		return q.service(obj, obj.UID == q.subject)
	case *networkingv1.Ingress:
		return q.ingress(obj)
	case *registrationv1.APIService:
		return q.apiService(obj)
	case *corev1.Namespace:
		return q.survey(obj.Name)
	case *object.Custom:
		return q.custom(obj)
	}
	if obj.GetUID() == q.subject {
		q.note("Of a %s, only its deletion is looked into.", refTo(obj).Kind)
	}
	return nil
}

// at returns a problem whose root is an object.
func at(obj object.Object, state string, problem Problem) []Problem {
	return via(obj, state, []Problem{problem})
}

// via puts an object at the head of some chains.
func via(obj object.Object, state string, problems []Problem) []Problem {
	problems = slices.Clone(problems)
	for i := range problems {
		problems[i].Chain = append([]Link{{refTo(obj), state}}, problems[i].Chain...)
	}
	return problems
}

// absent returns the chain of something that does not exist.
func absent(group, kind string, key object.Key) []Link {
	return []Link{{Ref{group, kind, key.Namespace, key.Name}, "does not exist"}}
}

// merged makes one problem of those with one cause and root, and puts like causes together.
func merged(problems []Problem) []Problem {
	type identity struct {
		cause   Cause
		root    Ref
		summary string
	}
	all, places, heads := []Problem{}, map[identity]int{}, map[identity]map[Ref]bool{}
	for _, problem := range problems {
		id := identity{problem.Cause, problem.Chain[len(problem.Chain)-1].Ref, problem.Summary}
		if heads[id] == nil {
			places[id], heads[id], all = len(all), map[Ref]bool{}, append(all, problem)
			for _, link := range problem.Chain {
				heads[id][link.Ref] = true
			}
		} else if head := problem.Chain[0].Ref; !heads[id][head] {
			heads[id][head], all[places[id]].Affected = true, append(all[places[id]].Affected, head)
		}
	}
	slices.SortStableFunc(all, func(a, b Problem) int { return cmp.Compare(a.Cause, b.Cause) })
	return all
}
