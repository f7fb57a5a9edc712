package simulation

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// writeAnnotation has the number of the last user's write to an object, by which that is traced.
const writeAnnotation = "simulation.proa/write"

// author says on whose behalf a commit is made. The zero value is a component.
type author struct {
	starting bool
	// request is a user's, and since the revision at which it was sent.
	request *api.Request
	since   int64
}

type authorKey struct{}

func withAuthor(ctx context.Context, a *author) context.Context {
	return context.WithValue(ctx, authorKey{}, a)
}

func authorOf(ctx context.Context) author {
	if a, known := ctx.Value(authorKey{}).(*author); known {
		return *a
	}
	return author{}
}

func writeNumber(obj object.Object) int {
	n, _ := strconv.Atoi(obj.GetAnnotations()[writeAnnotation]) // 0 if no user has written it
	return n
}

// send takes a request to any server, as a load balancer would.
func (r *run) send(request api.Request, what string) error {
	s := pick(r, where(r.running(), func(s *server) bool { return !slices.Contains(r.busy, s) })...)
	if s == nil || r.failure != nil {
		return errUnreachable
	}
	request.User, request.Manager = &auth.User{Name: "admin", Groups: []string{auth.GroupMasters}}, "user"
	request.FieldValidation = metav1.FieldValidationStrict
	ctx := withAuthor(context.Background(), &author{request: &request, since: r.log.revision()})
	r.tell("user asks %s to %s", s.name, what)
	before := r.state.table(request.Kind.Resource()).Get(request.Key).Object()
	result := api.Result{Err: s.cluster.API.Barrier(ctx)}
	if result.Err == nil {
		result = s.cluster.API.Write(ctx, request)[0]
	}
	if result.Err != nil {
		r.tell("user is told: %v", result.Err)
	} else {
		r.acknowledge(request, before, result.Object)
	}
	return result.Err
}

// acknowledge finds in the log a write that the user was told had happened.
func (r *run) acknowledge(request api.Request, before, answer object.Object) {
	r.count("check acknowledged")
	if request.Verb == api.Delete || request.Subresource == "eviction" {
		if before == nil { // it was made while the request was under way
			return
		}
		if left := r.state.byUID[before.GetUID()]; left != nil && left.GetDeletionTimestamp() == nil {
			r.fail("acknowledged", "%s was deleted, but the log does not say so", nameOf(left))
		}
		return
	}
	revision, err := strconv.ParseInt(answer.GetResourceVersion(), 10, 64)
	if err != nil || r.log.stamps[revision] != writeNumber(answer) {
		r.fail("acknowledged", "write %d to %s is not in the log at revision %d", writeNumber(answer), nameOf(answer), revision)
	}
}

func (r *run) create(obj object.Object) error {
	r.writes++
	obj = object.Annotated(obj, writeAnnotation, strconv.Itoa(r.writes))
	return r.send(api.Request{Verb: api.Create, Kind: kinds.Of(obj), Key: object.Key{Namespace: obj.GetNamespace()}, Object: obj}, "create "+nameOf(obj))
}

// patch merges into an object's spec.
func (r *run) patch(obj object.Object, format string, args ...any) {
	r.merge(obj, "", fmt.Sprintf(format, args...))
}

func (r *run) annotate(obj object.Object, key, value string) {
	r.merge(obj, fmt.Sprintf(", %q: %q", key, value), "")
}

func (r *run) merge(obj object.Object, annotations, spec string) {
	r.writes++
	patch := fmt.Sprintf(`{"metadata": {"annotations": {%q: "%d"%s}}, "spec": {%s}}`, writeAnnotation, r.writes, annotations, spec)
	request := api.Request{Verb: api.Patch, Kind: kinds.Of(obj), Key: object.KeyOf(obj), PatchType: types.MergePatchType, Patch: []byte(patch)}
	if err := r.send(request, "patch "+nameOf(obj)+" with "+patch); apierrors.IsBadRequest(err) {
		panic(err)
	}
}

func (r *run) delete(obj object.Object, options metav1.DeleteOptions) {
	what := "delete " + nameOf(obj)
	if options.PropagationPolicy != nil {
		what += " by " + string(*options.PropagationPolicy)
	}
	if options.GracePeriodSeconds != nil {
		what += " by force"
	}
	_ = r.send(api.Request{Verb: api.Delete, Kind: kinds.Of(obj), Key: object.KeyOf(obj), Delete: options}, what) // the user moves on
}

func (r *run) evict(pod *corev1.Pod) {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}}
	request := api.Request{Verb: api.Create, Kind: kinds.Pod, Key: object.KeyOf(pod), Subresource: "eviction", Object: eviction}
	if apierrors.IsTooManyRequests(r.send(request, "evict "+nameOf(pod))) {
		r.saw("eviction refused")
	}
}
