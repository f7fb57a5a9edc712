package api

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/ownership"
	"github.com/proa-project/proa/internal/quota"
	"github.com/proa-project/proa/internal/store"
)

// Verb is the kind of a write.
type Verb string

// The verbs.
const (
	Create Verb = "create"
	Update Verb = "update"
	Patch  Verb = "patch"
	Delete Verb = "delete"
)

// Request is one write to one object.
type Request struct {
	Verb Verb
	Kind *kinds.Kind
	// Key has no name for a create, unless at a subresource.
	Key         object.Key
	Subresource string

	// Object is only read: the funnel works on a copy.
	Object    object.Object
	Patch     []byte
	PatchType types.PatchType
	Delete    metav1.DeleteOptions

	User    *auth.User
	Manager string
	Force   bool
	DryRun  bool
	// FieldValidation says what to do about unknown fields that a patch brings in.
	FieldValidation string
	// Term, if set, lets the write be stored only while it lasts.
	Term *Term

	requires []store.Requirement
}

// Result is the outcome of a write. Err, if set, is an *apierrors.StatusError.
type Result struct {
	Object object.Object
	// Created and Removed say that the object has just come to be, or ceased to.
	Created, Removed bool
	Warnings         []string
	// Annotations are what admission has to tell the audit log.
	Annotations map[string]string
	Err         error
}

// Write takes each request through the funnel. They succeed or fail one by one, and those
// that succeed share a sync, except that one which calls a webhook goes by itself.
func (a *API) Write(ctx context.Context, requests ...Request) []Result {
	results := make([]Result, len(requests))
	attempts := make([]attempt, len(requests))
	open := make([]*attempt, len(requests))
	for i := range requests {
		attempts[i] = attempt{api: a, ctx: ctx, Request: &requests[i], result: &results[i], batched: len(requests) > 1}
		open[i] = &attempts[i]
	}
	var apart errgroup.Group
	apart.SetLimit(maxWritesApart)
	for len(open) > 0 {
		var leaving []*attempt
		open, leaving = a.try(ctx, open)
		for _, w := range leaving {
			apart.Go(func() error {
				*w.result = a.Write(ctx, *w.Request)[0]
				return nil
			})
		}
	}
	_ = apart.Wait() // the errors are in the results
	return results
}

const maxWritesApart = 64

// try returns the attempts that lost a race, to be made again on the newer state, and those
// that must leave the batch.
func (a *API) try(ctx context.Context, attempts []*attempt) (lost, leaving []*attempt) {
	commits := make([]store.Commit, 0, len(attempts))
	committing := attempts[:0]
	var owing []*billed
	for _, w := range attempts {
		switch err := w.prepareInTerm(); {
		case errors.Is(err, errMustLeave):
			leaving = append(leaving, w)
		case w.bill != nil:
			owing = append(owing, &billed{w, err})
		case err == nil && w.commit != nil && !w.DryRun:
			commits, committing = append(commits, w.guarded()), append(committing, w)
		case w.conclude(err):
			lost = append(lost, w)
		}
	}
	for i, outcome := range a.store.Commit(ctx, commits...) {
		if w := committing[i]; w.conclude(w.committed(outcome)) {
			lost = append(lost, w)
		}
	}
	return append(lost, a.commitBilled(ctx, owing)...), leaving
}

// guarded returns the commit, which holds only while all that the attempt relied on does.
func (w *attempt) guarded() store.Commit {
	w.commit.Requires = w.relied
	return *w.commit
}

func (w *attempt) committed(outcome store.Result) error {
	if outcome.Object != nil {
		w.result.Object, outcome.Err = shown(w.ctx, w.Kind, outcome.Object)
	}
	return outcome.Err
}

// attempt is one pass of a request through the funnel, against one state of the store.
type attempt struct {
	*Request
	api    *API
	ctx    context.Context
	result *Result
	// batched is set if other writes wait while this one is prepared.
	batched bool

	schema *typed.ParseableType

	// commit stays nil if there is nothing to store.
	commit *store.Commit
	relied []store.Requirement
	// claims are those to give back afterwards, unless the stored object holds them.
	claims     []claim
	lostClaims int
	// bill stays nil unless a quota counts the write.
	bill   *quota.Bill
	ledger *quota.Ledger
}

func (w *attempt) prepare() error {
	*w.result, w.commit, w.relied, w.claims, w.bill = Result{}, nil, w.requires, nil, nil
	if err := w.ctx.Err(); err != nil {
		return apierrors.NewTimeoutError(fmt.Sprintf("request did not complete: %v", err), 0)
	}
	if !w.served() {
		return apierrors.NewMethodNotSupported(w.Kind.Resource(), string(w.Verb))
	}
	if err := w.learnSchema(); err != nil {
		return err
	}
	if w.Kind.Transient {
		return w.review()
	}
	if w.Subresource == tokenSubresource {
		return w.issueToken()
	}
	if w.Verb == Create && w.Subresource == "" {
		obj := object.Copy(w.Object)
		w.Kind.Default(obj)
		return w.create(obj, true)
	}
	current := w.table().Get(w.Key)
	old, err := shown(w.ctx, w.Kind, current.Object())
	switch {
	case err != nil:
		return err
	case current == nil:
		return w.createMissing()
	case w.Verb == Delete:
		return w.delete(current, old)
	case w.Subresource == bindingSubresource:
		return w.bind(current)
	case w.Subresource == evictionSubresource:
		return w.evict(current)
	case w.Subresource == scaleSubresource:
		return w.scale(current, old)
	default:
		return w.update(current, old)
	}
}

// learnSchema readies an attempt on a custom kind.
func (w *attempt) learnSchema() error {
	custom := w.Kind.Custom
	if custom == nil {
		return nil
	}
	if err := w.MayCallOut(); err != nil && custom.CallsOut {
		return err
	}
	schema, err := custom.MergeType()
	w.schema = &schema
	return err
}

func (w *attempt) served() bool {
	changes := w.Verb == Update || w.Verb == Patch
	switch w.Subresource {
	case "":
		return true
	case bindingSubresource, evictionSubresource:
		return w.Kind == kinds.Pod && w.Verb == Create
	case tokenSubresource:
		return w.Kind == kinds.ServiceAccount && w.Verb == Create
	case scaleSubresource:
		return w.Kind.Scale != nil && changes
	default:
		_, known := w.Kind.Subresources[w.Subresource]
		return known && changes
	}
}

// conclude sets the result, and reports whether to try again.
func (w *attempt) conclude(err error) (again bool) {
	w.api.release(w.ctx, w.claims)
	if err != nil {
		*w.result = Result{Err: statusOf(err), Warnings: w.result.Warnings, Annotations: w.result.Annotations}
	} else if w.Subresource == scaleSubresource {
		w.result.Object = ScaleOf(w.Kind, w.result.Object)
	}
	return errors.Is(err, store.ErrConflict) && len(w.requires) == 0
}

func statusOf(err error) *apierrors.StatusError {
	var status *apierrors.StatusError
	switch {
	case errors.As(err, &status):
		return status
	case errors.Is(err, store.ErrUnavailable):
		status = apierrors.NewServiceUnavailable(err.Error())
		status.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
		return status
	case errors.Is(err, store.ErrTooLarge):
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("a stored object may have at most %d bytes, and its name 32 KiB", store.MaxObjectBytes))
	default:
		return apierrors.NewInternalError(err)
	}
}

// put makes the attempt store obj in place of current, which is nil for a new object.
func (w *attempt) put(obj object.Object, current *store.Record) (err error) {
	obj.GetObjectKind().SetGroupVersionKind(w.Kind.GroupVersionKind())
	w.result.Object, w.result.Created = obj, current == nil
	if w.Kind.ToStored != nil {
		if obj, err = w.Kind.ToStored(w.ctx, obj); err != nil {
			return err
		}
		obj = object.Shallow(obj) // the store assigns to its fields
		obj.GetObjectKind().SetGroupVersionKind(w.Kind.Storage().GroupVersionKind())
	}
	w.commit = &store.Commit{Resource: w.Kind.Collection(), Key: object.KeyOf(obj), Replaces: current, Object: obj}
	if w.DryRun && w.Kind.Custom != nil { // a read fills in defaults, such as those of status
		w.result.Object, err = shown(w.ctx, w.Kind, obj)
	}
	return err
}

// remove makes the attempt delete current, and answer with last.
func (w *attempt) remove(last object.Object, current *store.Record) {
	last.GetObjectKind().SetGroupVersionKind(w.Kind.GroupVersionKind())
	w.result.Object, w.result.Removed = last, true
	w.commit = &store.Commit{Resource: w.Kind.Collection(), Key: w.Key, Replaces: current}
	w.claims = append(w.claims, claimsOf(current.Object())...)
}

func (w *attempt) table() *store.Table { return w.api.store.Table(w.Kind.Collection()) }

func (w *attempt) writer() ownership.Writer {
	writer := ownership.Writer{
		Manager:     w.Manager,
		APIVersion:  w.Kind.GroupVersionKind().GroupVersion().String(),
		Subresource: w.Subresource,
		Time:        w.api.now(),
		Custom:      w.schema,
	}
	if w.Kind.Custom != nil {
		writer.ReplicasPath = w.Kind.Custom.ReplicasPath
		writer.Convert = func(obj *object.Custom, apiVersion string) (*object.Custom, typed.ParseableType, error) {
			return w.Kind.Custom.Convert(w.ctx, obj, apiVersion)
		}
	}
	if sub, found := w.Kind.Subresources[w.Subresource]; found {
		writer.Ignores = sub.Ignores
	} else if w.Kind.FixedSpec {
		writer.Ignores = []string{"spec", "status"}
	} else if _, hasStatus := w.Kind.Subresources["status"]; hasStatus {
		writer.Ignores = onlyStatus
	}
	return writer
}

var onlyStatus = []string{"status"}
