package openapi

import (
	"cmp"
	"net/http"
	"reflect"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/shape"
)

var (
	objectTypes = []string{jsonType, "application/yaml", "application/vnd.kubernetes.protobuf"}
	listTypes   = []string{
		jsonType, "application/yaml", "application/vnd.kubernetes.protobuf",
		"application/json;stream=watch", "application/vnd.kubernetes.protobuf;stream=watch",
	}
	patchTypes = []string{
		"application/json-patch+json", "application/merge-patch+json",
		"application/strategic-merge-patch+json", "application/apply-patch+yaml",
	}
)

func groupPath(kind *kinds.Kind) string {
	if kind.Group == "" {
		return "api/" + kind.Version
	}
	return "apis/" + kind.Group + "/" + kind.Version
}

// endpoint is a path, and the kind that it takes and returns.
type endpoint struct {
	*builder
	path   string
	kind   groupVersionKind
	object *schema
	// An operation's ID is a verb, the group and the noun: read, AppsV1, NamespacedDeploymentScale.
	group, noun string
	tag         string
	// subject names the endpoint in descriptions.
	subject string
	// custom and readOnly are as the kind says.
	custom, readOnly bool
}

func (b *builder) addKind(kind *kinds.Kind) (err error) {
	name := groupVersionKind{kind.Group, kind.Kind, kind.Version}
	e := endpoint{builder: b, path: "/" + groupPath(kind) + "/" + kind.Plural, noun: kind.Kind, subject: "the specified " + kind.Kind}
	e.kind, e.custom, e.readOnly = name, kind.Custom != nil, kind.ReadOnly
	if !e.custom {
		e.object = b.defineKind(kind.New(), name)
	} else if e.object, err = b.defineCustom(kind, name); err != nil {
		return err
	}
	for word := range strings.SplitSeq(strings.TrimSuffix(cmp.Or(kind.Group, "core"), ".k8s.io"), ".") {
		e.group += capitalize(word)
	}
	e.tag = strings.ToLower(e.group[:1]) + e.group[1:] + "_" + kind.Version
	e.group += capitalize(kind.Version)

	everywhere := e
	everywhere.noun += "ForAllNamespaces"
	if kind.Namespaced {
		e.path, e.noun = "/"+groupPath(kind)+"/namespaces/{namespace}/"+kind.Plural, "Namespaced"+kind.Kind
	}
	if e.addCreate(); kind.Transient {
		return nil
	}
	list := operation{
		method: "get", action: "list", description: "list or watch objects of kind " + kind.Kind,
		query: queryOf[metav1.ListOptions](), result: b.defineList(e.object, kind), produces: listTypes,
	}
	if e.add("list", list); kind.Namespaced {
		everywhere.add("list", list)
	}

	remove := operation{
		method: "delete", action: "delete", query: queryOf[metav1.DeleteOptions](), codes: []int{http.StatusAccepted},
		body: b.defineKind(metav1.DeleteOptions{}, groupVersionKind{kind.Group, "DeleteOptions", kind.Version}), bodyOptional: true,
		result: b.defineKind(metav1.Status{}, groupVersionKind{"", "Status", "v1"}),
	}
	if !kind.NoDeleteCollection {
		all, collection := remove, e
		all.action, all.description, all.codes = "deletecollection", "delete the selected objects of kind "+kind.Kind, nil
		all.query = slices.Concat(all.query, queryOf[metav1.ListOptions]("watch", "allowWatchBookmarks"))
		collection.noun = "Collection" + e.noun
		collection.add("delete", all)
	}
	e.path += "/{name}"
	if kind.ReturnsDeleted {
		remove.result = e.object
	}
	e.add("delete", remove)
	e.addReadAndWrite()
	e.addSubresources(kind)
	return nil
}

func (e endpoint) addSubresources(kind *kinds.Kind) {
	for name := range kind.Subresources {
		if name == "finalize" {
			e.beneath(name).addReplace()
		} else {
			e.beneath(name).addReadAndWrite()
		}
	}
	if kind.Scale != nil {
		e.beneath("scale").serving(autoscalingv1.Scale{}, groupVersionKind{"autoscaling", "Scale", "v1"}).addReadAndWrite()
	}
	if kind == kinds.Pod || kind == kinds.Service || kind == kinds.Node {
		e.beneath("proxy").addProxy(kind.Kind + "ProxyOptions")
	}
	if kind == kinds.ServiceAccount {
		e.beneath("token").serving(authenticationv1.TokenRequest{}, groupVersionKind{authenticationv1.GroupName, "TokenRequest", "v1"}).addCreate()
	}
	if kind == kinds.Pod {
		e.beneath("binding").serving(corev1.Binding{}, groupVersionKind{"", "Binding", "v1"}).addCreate()
		e.beneath("eviction").serving(policyv1.Eviction{}, groupVersionKind{policyv1.GroupName, "Eviction", "v1"}).addCreate()
		e.beneath("log").add("read", operation{
			method: "get", action: "get", query: queryOf[corev1.PodLogOptions](),
			result: &schema{Type: "string"}, produces: slices.Concat([]string{"text/plain"}, objectTypes),
		})
		e.beneath("attach").addConnect("PodAttachOptions", queryOf[corev1.PodAttachOptions](), "get", "post")
		e.beneath("exec").addConnect("PodExecOptions", queryOf[corev1.PodExecOptions](), "get", "post")
		e.beneath("portforward").addConnect("PodPortForwardOptions", queryOf[corev1.PodPortForwardOptions](), "get", "post")
	}
}

func (e endpoint) beneath(subresource string) endpoint {
	e.path += "/" + subresource
	e.noun += capitalize(subresource)
	e.subject = subresource + " of " + e.subject
	return e
}

func (e endpoint) serving(example any, kind groupVersionKind) endpoint {
	e.kind, e.object = kind, e.defineKind(example, kind)
	return e
}

// add describes an operation, filling in what it leaves out from the endpoint.
func (e endpoint) add(verb string, op operation) {
	if e.readOnly && op.method != "get" {
		return
	}
	op.id, op.tag, op.kind = verb+e.group+e.noun, e.tag, e.kind
	op.description = cmp.Or(op.description, verb+" "+e.subject)
	op.result = cmp.Or(op.result, e.object)
	if op.produces == nil {
		op.produces = objectTypes
	}
	if e.custom {
		op.consumes, op.produces = withoutGoTypes(op.consumes), withoutGoTypes(op.produces)
	}
	e.addOperation(e.path, op)
}

func (e endpoint) addCreate() {
	e.add("create", operation{
		method: "post", action: "post", description: "create an object of kind " + e.kind.Kind,
		query: queryOf[metav1.CreateOptions](), body: e.object, codes: []int{http.StatusCreated, http.StatusAccepted},
	})
}

func (e endpoint) addReplace() {
	e.add("replace", operation{
		method: "put", action: "put", query: queryOf[metav1.UpdateOptions](), body: e.object, codes: []int{http.StatusCreated},
	})
}

func (e endpoint) addReadAndWrite() {
	e.add("read", operation{method: "get", action: "get"})
	e.addReplace()
	e.add("patch", operation{
		method: "patch", action: "patch", query: queryOf[metav1.PatchOptions](), codes: []int{http.StatusCreated},
		body: e.schemaOf(shape.Of(reflect.TypeFor[metav1.Patch]())), consumes: patchTypes,
	})
}

func (e endpoint) addProxy(optionsKind string) {
	methods := []string{"get", "head", "options", "post", "put", "patch", "delete"}
	query := []parameter{{"path", "string", pathParameterDocs["path"]}}
	e.addConnect(optionsKind, query, methods...)
	e.path, e.noun = e.path+"/{path}", e.noun+"WithPath"
	e.addConnect(optionsKind, query, methods...)
}

func (e endpoint) addConnect(optionsKind string, query []parameter, methods ...string) {
	e.kind.Kind = optionsKind
	noun := e.noun
	for _, method := range methods {
		e.noun = capitalize(method) + noun
		e.add("connect", operation{
			method: method, action: "connect", description: "connect to " + e.subject,
			query: query, result: &schema{Type: "string"}, produces: []string{"*/*"},
		})
	}
}

// queryOf returns the fields of an options type that can be given in a URL.
func queryOf[Options any](except ...string) (query []parameter) {
	for _, f := range shape.Of(reflect.TypeFor[Options]()).Fields {
		t := f.Type
		if t.Kind == shape.List {
			t = t.Elem
		}
		if t.Kind <= shape.Boolean && f.Owner != reflect.TypeFor[metav1.TypeMeta]() && !slices.Contains(except, f.Name) {
			query = append(query, parameter{f.Name, typeNames[t.Kind], docsOf(f.Owner)[f.Name]})
		}
	}
	return query
}

func capitalize(word string) string {
	return strings.ToUpper(word[:1]) + word[1:]
}
