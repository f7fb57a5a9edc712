package api

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// errMustLeave takes a write out of its batch, because it would make the others wait.
var errMustLeave = errors.New("this write calls out of the process")

// Get implements admission.Cluster.
func (w *attempt) Get(resource object.Resource, key object.Key) object.Object {
	return w.api.reader.Get(resource, key)
}

// List implements admission.Cluster.
func (w *attempt) List(resource object.Resource, q object.Query) []object.Object {
	if w.api.store.Table(resource).Len() == 0 { // so that what is unused costs no allocation
		return nil
	}
	return w.api.reader.List(resource, q)
}

// Catalog implements admission.Cluster.
func (w *attempt) Catalog() *kinds.Catalog { return w.api.Catalog() }

// Rely implements admission.Cluster.
func (w *attempt) Rely(resource object.Resource, key object.Key) object.Object {
	record := w.api.store.Table(resource).Get(key)
	w.relied = append(w.relied, store.Requirement{Resource: resource, Key: key, Record: record})
	return record.Object()
}

// Warn implements admission.Cluster.
func (w *attempt) Warn(text string) { w.result.Warnings = append(w.result.Warnings, text) }

// Annotate implements admission.Cluster.
func (w *attempt) Annotate(key, value string) {
	if w.result.Annotations == nil {
		w.result.Annotations = map[string]string{}
	}
	w.result.Annotations[key] = value
}

// Authorize implements admission.Cluster.
func (w *attempt) Authorize(ctx context.Context, action auth.Action) auth.Decision {
	return w.api.Authorizer.Authorize(ctx, action)
}

// Now implements admission.Cluster.

// MayCallOut implements admission.Cluster.
func (w *attempt) MayCallOut() error {
	if w.batched {
		return errMustLeave
	}
	return nil
}

type phase func(admission.Plugin) func(context.Context, *admission.Request) error

func mutating(p admission.Plugin) func(context.Context, *admission.Request) error { return p.Mutate }

func validating(p admission.Plugin) func(context.Context, *admission.Request) error {
	return p.Validate
}

func (w *attempt) admit(in phase, obj, old object.Object) error {
	request := &admission.Request{
		Operation: admission.Update, User: w.User, Kind: w.Kind, Resource: w.Kind.Resource(), Subresource: w.Subresource, Key: w.Key,
		Object: obj, Old: old, DryRun: w.DryRun, Cluster: w,
	}
	switch {
	case obj == nil:
		request.Operation = admission.Delete
	case old == nil:
		request.Operation, request.Key = admission.Create, object.KeyOf(obj)
	}
	request.Options = func() runtime.Object { return w.options(request.Operation) }
	return w.api.admit(w.ctx, in, request)
}

func (a *API) admit(ctx context.Context, in phase, request *admission.Request) error {
	if request.Kind.Internal && request.Kind.Custom == nil {
		return nil
	}
	for _, plugin := range a.admission {
		if check := in(plugin); check != nil {
			if err := check(ctx, request); err != nil {
				return err
			}
		}
	}
	return nil
}

// admitAsIs runs both phases, for writes that have no rules of a kind between them.
func (w *attempt) admitAsIs(obj, old object.Object) error {
	if err := w.admit(mutating, obj, old); err != nil {
		return err
	}
	return w.admit(validating, obj, old)
}

func (w *attempt) options(operation admission.Operation) runtime.Object {
	var dryRun []string
	if w.DryRun {
		dryRun = []string{metav1.DryRunAll}
	}
	named := func(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: kind} }
	switch operation {
	case admission.Create:
		return &metav1.CreateOptions{TypeMeta: named("CreateOptions"), DryRun: dryRun, FieldManager: w.Manager, FieldValidation: w.FieldValidation}
	case admission.Delete:
		options := w.Delete
		options.TypeMeta = named("DeleteOptions")
		return &options
	default:
		return &metav1.UpdateOptions{TypeMeta: named("UpdateOptions"), DryRun: dryRun, FieldManager: w.Manager, FieldValidation: w.FieldValidation}
	}
}

// Connection is a request for a stream or a proxy, such as exec.
type Connection struct {
	User        *auth.User
	Kind        *kinds.Kind
	Key         object.Key
	Subresource string
	// Options, such as a PodExecOptions, has its TypeMeta set. Admission may change it.
	Options runtime.Object
}

// Connect admits a connection. The result has no object.
func (a *API) Connect(ctx context.Context, c Connection) Result {
	w := &attempt{Request: &Request{}, api: a, ctx: ctx, result: &Result{}}
	request := &admission.Request{
		Operation: admission.Connect, User: c.User, Kind: c.Kind, Resource: c.Kind.Resource(), Subresource: c.Subresource, Key: c.Key,
		Connection: c.Options, Options: func() runtime.Object { return nil }, Cluster: w,
	}
	if w.result.Err = a.admit(ctx, mutating, request); w.result.Err == nil {
		w.result.Err = a.admit(ctx, validating, request)
	}
	return *w.result
}
