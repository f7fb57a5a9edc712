// Package crd turns a CustomResourceDefinition into the kinds that it defines.
package crd

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiversion "k8s.io/apimachinery/pkg/version"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/reach"
)

// family is the versions of one definition.
type family struct {
	definition *apiextensionsv1.CustomResourceDefinition
	// versions are in order of preference.
	versions []*version
	storage  *version
	// webhook is nil if the versions differ only in name.
	webhook *webhook
}

// version is one version of a custom kind. What derives from its schema is made on first use.
type version struct {
	*apiextensionsv1.CustomResourceDefinitionVersion
	family     *family
	apiVersion string
	hasStatus  bool
	// scale is nil without that subresource.
	scale *scale

	structure  func() (*structure, error)
	validators func() (*validators, error)
	mergeType  func() (typed.ParseableType, error)
}

// Kinds returns a kind for each version of an established definition, and none for one that
// is not. It is cheap: schemas are compiled when they are first needed.
func Kinds(definition *apiextensionsv1.CustomResourceDefinition, dialer *reach.Dialer) []*kinds.Kind {
	f := &family{definition: definition}
	for i := range definition.Spec.Versions {
		v := f.newVersion(&definition.Spec.Versions[i])
		if f.versions = append(f.versions, v); v.Storage {
			f.storage = v
		}
	}
	if f.storage == nil || !apihelpers.IsCRDConditionTrue(definition, apiextensionsv1.Established) {
		return nil
	}
	slices.SortFunc(f.versions, func(a, b *version) int { return apiversion.CompareKubeAwareVersionStrings(b.Name, a.Name) })
	if conversion := definition.Spec.Conversion; conversion != nil && conversion.Strategy == apiextensionsv1.WebhookConverter {
		f.webhook = &webhook{config: conversion.Webhook, dialer: dialer, definition: definition.UID}
	}

	stored := f.storage.kind()
	all := make([]*kinds.Kind, len(f.versions))
	for i, v := range f.versions {
		if all[i] = stored; v != f.storage {
			all[i] = v.kind()
			all[i].Stored, all[i].ToStored = stored, f.toStored
		}
	}
	return all
}

func (f *family) newVersion(declared *apiextensionsv1.CustomResourceDefinitionVersion) *version {
	v := &version{CustomResourceDefinitionVersion: declared, family: f, apiVersion: f.definition.Spec.Group + "/" + declared.Name}
	if subresources := declared.Subresources; subresources != nil {
		v.hasStatus, v.scale = subresources.Status != nil, (*scale)(subresources.Scale)
	}
	v.structure = sync.OnceValues(func() (*structure, error) { return newStructure(declared.Schema) })
	v.validators = sync.OnceValues(v.compileValidators)
	v.mergeType = sync.OnceValues(v.compileMergeType)
	return v
}

// find returns nil if the definition has no such version.
func (f *family) find(apiVersion string) *version {
	for _, v := range f.versions {
		if v.apiVersion == apiVersion {
			return v
		}
	}
	return nil
}

func (v *version) kind() *kinds.Kind {
	definition := v.family.definition
	names := &definition.Status.AcceptedNames
	kind := &kinds.Kind{
		Info: kinds.Info{
			Group: definition.Spec.Group, Version: v.Name, Kind: names.Kind, Plural: definition.Spec.Names.Plural,
			ShortNames: names.ShortNames, Categories: names.Categories,
			Namespaced: v.namespaced(), Internal: !v.Served, NeedsResourceVersion: true, Deprecation: v.deprecation(),
		},
		Rules: kinds.Rules[object.Object]{
			Default: v.fillDefaults, PrepareCreate: v.prepareCreate, PrepareUpdate: v.prepareUpdate,
			ValidateCreate: v.validateCreate, ValidateUpdate: v.validateUpdate, Warnings: v.warnings,
			Fields: v.selectableFields(),
		},
		FromStored: v.fromStored,
		Custom: &kinds.Custom{
			Definition: definition, CallsOut: v.family.webhook != nil,
			Prune: v.prune, MergeType: v.mergeType, Convert: v.family.forOwners,
		},
	}
	kind.New = func() object.Object { return &object.Custom{Resource: kind.Resource()} }
	kind.Columns, kind.Row = v.table()
	if v.hasStatus {
		kind.Subresources = map[string]kinds.Subresource[object.Object]{
			"status": {Prepare: prepareStatus, Validate: v.validateStatus, Ignores: []string{"metadata", "spec"}},
		}
	}
	if v.scale != nil {
		kind.Scale, kind.SetReplicas = v.scale.read, v.scale.write
		kind.Custom.ReplicasPath, kind.Custom.CheckScale = v.scale.SpecReplicasPath, v.scale.checkPresent
	}
	return kind
}

func (v *version) namespaced() bool {
	return v.family.definition.Spec.Scope == apiextensionsv1.NamespaceScoped
}

func (v *version) deprecation() string {
	switch {
	case !v.Deprecated:
		return ""
	case v.DeprecationWarning != nil:
		return *v.DeprecationWarning
	}
	kind := v.family.definition.Spec.Names.Kind
	warning := fmt.Sprintf("%s %s is deprecated", v.apiVersion, kind)
	for _, better := range v.family.versions[:slices.Index(v.family.versions, v)] {
		if better.Served && !better.Deprecated {
			return fmt.Sprintf("%s; use %s %s", warning, better.apiVersion, kind)
		}
	}
	return warning
}

func contentOf(obj object.Object) map[string]any { return obj.(*object.Custom).Content }

func (v *version) prepareCreate(obj object.Object, _ time.Time) {
	if obj.SetGeneration(1); v.hasStatus {
		delete(contentOf(obj), "status")
	}
}

func (v *version) prepareUpdate(obj, old object.Object) {
	if v.hasStatus {
		copyStatus(obj.(*object.Custom), contentOf(old))
	}
	if !maps.EqualFunc(contentOf(obj), contentOf(old), reflect.DeepEqual) {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
}

// prepareStatus keeps nothing of a write but its status, and who owns what.
func prepareStatus(obj, old object.Object) {
	custom := obj.(*object.Custom)
	written, owners := custom.Content, custom.ManagedFields
	*custom = *old.(*object.Custom)
	custom.Content, custom.ManagedFields = maps.Clone(custom.Content), owners
	copyStatus(custom, written)
}

func copyStatus(to *object.Custom, from map[string]any) {
	status, found := from["status"]
	switch {
	case !found:
		delete(to.Content, "status")
	case to.Content == nil:
		to.Content = map[string]any{"status": status}
	default:
		to.Content["status"] = status
	}
}

// readable returns the whole object as JSON values, to be read only. Nothing that a
// definition declares can see managedFields, which are slow to convert.
func readable(obj object.Object) map[string]any {
	custom := *obj.(*object.Custom)
	custom.ManagedFields = nil
	whole, _ := custom.Unstructured() // the rest of metadata always converts
	return whole
}

// editable returns a copy of obj whose content may be changed.
func editable(obj *object.Custom) *object.Custom {
	obj = object.Shallow(obj)
	if obj.Content = runtime.DeepCopyJSON(obj.Content); obj.Content == nil {
		obj.Content = map[string]any{}
	}
	return obj
}
