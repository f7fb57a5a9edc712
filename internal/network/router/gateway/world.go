// Package gateway decides what the objects of Gateway API route, and what their status is.
package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/object"
)

// The resources that the router acts on.
var (
	Classes    = object.Resource{Group: v1.GroupName, Resource: "gatewayclasses"}
	Gateways   = object.Resource{Group: v1.GroupName, Resource: "gateways"}
	HTTPRoutes = object.Resource{Group: v1.GroupName, Resource: "httproutes"}
	GRPCRoutes = object.Resource{Group: v1.GroupName, Resource: "grpcroutes"}
	Grants     = object.Resource{Group: v1.GroupName, Resource: "referencegrants"}
)

// World is all that decisions depend on.
type World struct {
	refs.Resolver
	Now time.Time
	// Decoded, if set, saves decoding an object again.
	Decoded Decoded
}

// Decoded holds custom objects as Go types.
type Decoded map[types.UID]decoded

type decoded struct {
	from  object.Object
	typed any
	err   error
}

// decode fails only under a definition that is not Gateway API's own.
func decode[T any](w World, obj object.Object) (*T, error) {
	known := w.Decoded[obj.GetUID()]
	if known.from != obj {
		text, err := json.Marshal(obj)
		known = decoded{from: obj, typed: new(T)}
		if err = errors.Join(err, json.Unmarshal(text, known.typed)); err != nil {
			known.err = fmt.Errorf("the router cannot read it: %w", err)
		}
		if w.Decoded != nil {
			w.Decoded[obj.GetUID()] = known
		}
	}
	if known.err != nil {
		return nil, known.err
	}
	return known.typed.(*T), nil
}

// get returns nil for an object that cannot be read, which its own decision reports.
func get[T any](w World, resource object.Resource, key object.Key) *T {
	obj := w.Get(resource, key)
	if obj == nil {
		return nil
	}
	typed, _ := decode[T](w, obj)
	return typed
}

// referrer is an object that names others.
type referrer struct {
	kind, namespace string
}

// follow returns the key of an object of the core group, if the referrer may use it.
func (w World) follow(from referrer, kind string, namespace *v1.Namespace, name v1.ObjectName) (object.Key, error) {
	key := object.Key{Namespace: string(ptr.Deref(namespace, v1.Namespace(from.namespace))), Name: string(name)}
	if key.Namespace == from.namespace {
		return key, nil
	}
	source := v1.ReferenceGrantFrom{Group: v1.GroupName, Kind: v1.Kind(from.kind), Namespace: v1.Namespace(from.namespace)}
	covers := func(to v1.ReferenceGrantTo) bool {
		return to.Group == "" && string(to.Kind) == kind && ptr.Deref(to.Name, name) == name
	}
	// An empty namespace would select the grants of all.
	if key.Namespace != "" {
		for _, obj := range w.List(Grants, object.Query{Namespace: key.Namespace}) {
			grant, err := decode[v1.ReferenceGrant](w, obj)
			if err == nil && slices.Contains(grant.Spec.From, source) && slices.ContainsFunc(grant.Spec.To, covers) {
				return key, nil
			}
		}
	}
	return key, fmt.Errorf("no ReferenceGrant in %s lets a %s in %s use the %s %s", key.Namespace, from.kind, from.namespace, kind, name)
}
