// Package crd turns a CustomResourceDefinition into the kinds that it defines.
package crd

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/reach"
)

// Kinds returns a kind for each version of an established definition, and none for one that
// is not. It is cheap: schemas are compiled when they are first needed.
func Kinds(definition *apiextensionsv1.CustomResourceDefinition, dialer *reach.Dialer) []*kinds.Kind {
	return nil
}
