package kinds

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// CustomResourceDefinition adds a kind to the API.
var CustomResourceDefinition = define(Info{
	Group: apiextensionsv1.GroupName, Version: "v1", Kind: "CustomResourceDefinition", Plural: "customresourcedefinitions",
	ShortNames: []string{"crd", "crds"}, Categories: []string{"api-extensions"}, StorageName: "apiextensions.k8s.io/customresourcedefinitions",
}, Rules[*apiextensionsv1.CustomResourceDefinition]{})
