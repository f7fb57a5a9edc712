package api

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

const serverManager = "kube-apiserver"

// own returns a request that the server makes for itself.
func own(verb Verb, obj object.Object) Request {
	return Request{Verb: verb, Kind: kinds.Of(obj), Key: object.KeyOf(obj), Object: obj, User: auth.Server, Manager: serverManager}
}

func (a *API) bootstrap(ctx context.Context) error {
	_ = a.RepairClaims(ctx) // what fails now is tried again later
	var system []Request
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		system = append(system, own(Create, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	}
	for _, class := range kinds.SystemPriorityClasses() {
		system = append(system, own(Create, class))
	}
	for _, result := range a.Write(ctx, system...) {
		if result.Err != nil && !apierrors.IsAlreadyExists(result.Err) {
			return fmt.Errorf("making the system namespaces and priority classes: %w", result.Err)
		}
	}
	return a.keepDefaultRoles(ctx)
}
