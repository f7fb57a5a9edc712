package expression

import apicel "k8s.io/apiserver/pkg/cel"

const (
	variablesTypeName = "kubernetes.variables"
	unbounded         = -1
)

type fields map[string]*apicel.DeclType

// structOf declares a type with the fields given, and some more that are strings.
func structOf(name string, typed fields, texts ...string) *apicel.DeclType {
	all := map[string]*apicel.DeclField{}
	for field, t := range typed {
		all[field] = apicel.NewDeclField(field, t, false, nil, nil)
	}
	for _, field := range texts {
		all[field] = apicel.NewDeclField(field, apicel.StringType, false, nil, nil)
	}
	return apicel.NewObjectType("kubernetes."+name, all)
}

func listOf(t *apicel.DeclType) *apicel.DeclType { return apicel.NewListType(t, unbounded) }

func mapOf(t *apicel.DeclType) *apicel.DeclType {
	return apicel.NewMapType(apicel.StringType, t, unbounded)
}

func requestType() *apicel.DeclType {
	kind := structOf("GroupVersionKind", nil, "group", "version", "kind")
	resource := structOf("GroupVersionResource", nil, "group", "version", "resource")
	texts := listOf(apicel.StringType)
	return structOf("AdmissionRequest", fields{
		"kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
		"userInfo": structOf("UserInfo", fields{"groups": texts, "extra": mapOf(texts)}, "username", "uid"),
		"dryRun":   apicel.BoolType, "options": apicel.DynType,
	}, "subResource", "requestSubResource", "name", "namespace", "operation")
}

func namespaceType() *apicel.DeclType {
	texts, labels := listOf(apicel.StringType), mapOf(apicel.StringType)
	condition := structOf("NamespaceCondition", fields{"lastTransitionTime": apicel.TimestampType}, "type", "status", "reason", "message")
	return structOf("Namespace", fields{
		"metadata": structOf("NamespaceMetadata", fields{
			"labels": labels, "annotations": labels, "finalizers": texts,
			"creationTimestamp": apicel.TimestampType, "deletionTimestamp": apicel.TimestampType,
			"generation": apicel.IntType, "deletionGracePeriodSeconds": apicel.IntType,
		}, "name", "generateName", "namespace", "UID", "resourceVersion"),
		"spec":   structOf("NamespaceSpec", fields{"finalizers": texts}),
		"status": structOf("NamespaceStatus", fields{"conditions": listOf(condition)}, "phase"),
	})
}
