// Package inprocess audits the writes of components that do not go through HTTP, so that the
// log tells which controller deleted a Pod.
package inprocess

import (
	"context"
	"net/http"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/audit"
	"github.com/proa-project/proa/internal/auth"
)

// Write is funnel.Write, recorded as if the requests had come over HTTP from no address, with
// their managers as user agents. The auditor may be nil.
func Write(ctx context.Context, auditor *audit.Auditor, funnel *api.API, requests ...api.Request) []api.Result {
	if auditor == nil {
		return funnel.Write(ctx, requests...)
	}
	entries := make([]*audit.Entry, len(requests))
	for i := range requests {
		entries[i] = begin(auditor, &requests[i])
		if err := entries[i].Received(); err != nil {
			results := make([]api.Result, len(requests))
			for n := range results {
				results[n].Err = apierrors.NewInternalError(err)
				complete(entries[n], results[n])
			}
			return results
		}
		describe(entries[i], &requests[i])
	}
	results := funnel.Write(ctx, requests...)
	for i, result := range results {
		complete(entries[i], result)
	}
	return results
}

func begin(auditor *audit.Auditor, r *api.Request) *audit.Entry {
	action := auth.Action{User: r.User, Verb: string(r.Verb), Resource: r.Kind.Resource(), Version: r.Kind.Version, Subresource: r.Subresource, Key: r.Key}
	if r.Verb == api.Create && r.Subresource == "" {
		action.Key.Name = ""
	}
	if !auditor.Selects(action) {
		return nil
	}
	root := path.Join("/apis", r.Kind.Group, r.Kind.Version)
	if r.Kind.Group == "" {
		root = path.Join("/api", r.Kind.Version)
	}
	if r.Key.Namespace != "" {
		root = path.Join(root, "namespaces", r.Key.Namespace)
	}
	return auditor.Begin(audit.Request{
		Action: action, Stored: r.Kind.Collection(), ID: audit.ID(""), UserAgent: r.Manager,
		URI: path.Join(root, r.Kind.Plural, action.Key.Name, r.Subresource),
	})
}

func describe(entry *audit.Entry, r *api.Request) {
	if entry == nil {
		return
	}
	entry.Decided(auth.Decision{Allowed: true, Reason: "it runs in the server's process"})
	switch {
	case r.Verb == api.Delete:
		entry.RequestDelete(r.Delete)
	case r.Verb == api.Patch:
		entry.RequestPatch(r.Patch, r.PatchType)
	case r.Subresource == "binding":
		entry.RequestObject(r.Object, r.Kind.GroupVersionKind().GroupVersion().WithKind("Binding"))
	case r.Subresource == "eviction":
		entry.RequestObject(r.Object, api.EvictionKind)
	case r.Subresource == "scale":
		entry.RequestObject(r.Object, api.ScaleKind)
	default:
		entry.RequestObject(r.Object, r.Kind.GroupVersionKind())
	}
}

func complete(entry *audit.Entry, result api.Result) {
	if entry == nil {
		return
	}
	entry.Admitted(result.Annotations)
	code := http.StatusOK
	if failure, failed := result.Err.(apierrors.APIStatus); failed {
		status := failure.Status()
		status.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
		entry.ResponseObject(&status)
		code = int(status.Code)
	} else if entry.ResponseObject(result.Object); result.Created {
		code = http.StatusCreated
	}
	entry.Completed(code)
}
