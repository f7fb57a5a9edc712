package inspect

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
)

// Type is a resource, in the version that is read.
type Type struct {
	object.Resource
	Version, Kind string
	Namespaced    bool
	// Names are its singular and its short ones.
	Names               []string
	Verbs, Subresources []string
	// Builtin is nil unless Proa has a Go type for it. Its objects are then *object.Custom.
	Builtin *kinds.Kind
}

// Path returns that of an object, or of a collection if the key has no name.
func (t Type) Path(key object.Key) string {
	root := path.Join("/apis", t.Group, t.Version)
	if t.Group == "" {
		root = "/api/" + t.Version
	}
	if t.Namespaced && key.Namespace != "" {
		root += "/namespaces/" + key.Namespace
	}
	return strings.TrimSuffix(root+"/"+t.Resource.Resource+"/"+key.Name, "/")
}

// Types lists what a cluster serves, in the order that it prefers.
type Types []Type

// Of returns that of a resource.
func (all Types) Of(resource object.Resource) (Type, bool) {
	return all.first(func(t Type) bool { return t.Resource == resource })
}

// OfKind returns the one that an owner reference names.
func (all Types) OfKind(apiVersion, kind string) (Type, bool) {
	group, _ := path.Split(apiVersion)
	return all.first(func(t Type) bool { return t.Kind == kind && t.Group == strings.TrimSuffix(group, "/") })
}

func (all Types) first(matches func(Type) bool) (Type, bool) {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i], true
	}
	return Type{}, false
}

// Named returns the one that kubectl would take a word for.
func (all Types) Named(word string) (Type, error) {
	name, group, qualified := strings.Cut(strings.ToLower(word), ".")
	var known []string
	for _, t := range all {
		names := append([]string{t.Resource.Resource, strings.ToLower(t.Kind)}, t.Names...)
		if slices.Contains(names, name) && (!qualified || group == t.Group || group == t.Version+"."+t.Group) {
			return t, nil
		}
		known = append(known, strings.ToLower(t.Kind))
	}
	return Type{}, fmt.Errorf("the cluster has no kind %q%s", word, nearest.Hint(name, known))
}

// Types asks the cluster anew. A group whose server does not answer is left out.
func (c *Cluster) Types(ctx context.Context) (all Types, err error) {
	for _, root := range []string{"/api", "/apis"} {
		var found discoveryv2.APIGroupDiscoveryList
		err := c.Do(ctx, Request{Path: root, Accept: "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}, &found)
		if err == nil && found.Kind != "APIGroupDiscoveryList" {
			err = fmt.Errorf("%s is not Kubernetes 1.30 or later", c.Server)
		}
		if err != nil {
			return nil, err
		}
		for _, group := range found.Items {
			for _, version := range group.Versions {
				for _, served := range version.Resources {
					all = all.with(typeOf(group.Name, version.Version, served))
				}
			}
		}
	}
	return all, nil
}

// with keeps the first version of a resource, unless a later one is the one that Proa works with.
func (all Types) with(t Type) Types {
	switch i := slices.IndexFunc(all, func(other Type) bool { return other.Resource == t.Resource }); {
	case t.Kind == "":
	case i < 0:
		return append(all, t)
	case t.Builtin != nil && t.Builtin.Stored == nil:
		all[i] = t
	}
	return all
}

func typeOf(group, version string, served discoveryv2.APIResourceDiscovery) Type {
	t := Type{
		Resource: object.Resource{Group: group, Resource: served.Resource}, Version: version, Verbs: served.Verbs,
		Namespaced: served.Scope == discoveryv2.ScopeNamespace, Names: append(served.ShortNames, served.SingularResource),
	}
	if served.ResponseKind != nil {
		t.Kind = served.ResponseKind.Kind
	}
	for _, sub := range served.Subresources {
		t.Subresources = append(t.Subresources, sub.Subresource)
	}
	if i := slices.IndexFunc(kinds.Builtin, func(k *kinds.Kind) bool { return k.Resource() == t.Resource && k.Version == version }); i >= 0 {
		t.Builtin = kinds.Builtin[i]
	}
	return t
}
