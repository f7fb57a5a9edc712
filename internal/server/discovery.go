package server

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/munnerz/goautoneg"
	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/version"
)

type verbSet []string

func (v verbSet) has(verb string) bool { return slices.Contains(v, verb) }

var (
	allVerbs        = verbSet{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	oneByOneVerbs   = verbSet{"create", "delete", "get", "list", "patch", "update", "watch"}
	partVerbs       = verbSet{"get", "patch", "update"}
	podSubresources = map[string]struct {
		kind  string
		verbs verbSet
	}{
		"binding":     {"Binding", verbSet{"create"}},
		"exec":        {"PodExecOptions", verbSet{"create", "get"}},
		"log":         {"Pod", verbSet{"get"}},
		"portforward": {"PodPortForwardOptions", verbSet{"create", "get"}},
	}
)

// verbsOf returns what may be done at an endpoint, and whether it exists. Routing and
// discovery both ask it, so that they agree.
func verbsOf(kind *kinds.Kind, subresource string) (verbSet, bool) {
	_, declared := kind.Subresources[subresource]
	switch {
	case kind.Transient:
		return verbSet{"create"}, subresource == ""
	case subresource == "" && kind.NoDeleteCollection:
		return oneByOneVerbs, true
	case subresource == "":
		return allVerbs, true
	case declared && subresource == "finalize":
		return verbSet{"update"}, true
	case declared, subresource == "scale" && kind.Scale != nil:
		return partVerbs, true
	}
	special, exists := podSubresources[subresource]
	return special.verbs, exists && kind == kinds.Pod
}

func subresourcesOf(kind *kinds.Kind) []string {
	names := slices.Concat(slices.Collect(maps.Keys(kind.Subresources)), slices.Collect(maps.Keys(podSubresources)), []string{"scale"})
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool {
		_, exists := verbsOf(kind, name)
		return !exists
	})
}

func responseKind(kind *kinds.Kind, subresource string) schema.GroupVersionKind {
	gvk := kind.GroupVersionKind()
	if subresource == "scale" {
		return api.ScaleKind
	}
	gvk.Kind = cmp.Or(podSubresources[subresource].kind, gvk.Kind)
	return gvk
}

const aggregatedType = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

// document is the fixed answer at a path. aggregated, if set, is for clients that ask for it.
type document struct {
	plain, aggregated any
}

func discover(served []*kinds.Kind) map[string]document {
	var order []schema.GroupVersion
	members := map[schema.GroupVersion][]*kinds.Kind{}
	for _, kind := range served {
		gv := kind.GroupVersionKind().GroupVersion()
		if members[gv] == nil {
			order = append(order, gv)
		}
		members[gv] = append(members[gv], kind)
	}

	documents := map[string]document{"/version": {plain: version.Info()}}
	groups := &metav1.APIGroupList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupList", APIVersion: "v1"}}
	aggregatedMeta := metav1.TypeMeta{Kind: "APIGroupDiscoveryList", APIVersion: discoveryv2.SchemeGroupVersion.String()}
	core, named := &discoveryv2.APIGroupDiscoveryList{TypeMeta: aggregatedMeta}, &discoveryv2.APIGroupDiscoveryList{TypeMeta: aggregatedMeta}
	for _, gv := range order {
		slices.SortFunc(members[gv], func(a, b *kinds.Kind) int { return strings.Compare(a.Plural, b.Plural) })
		if gv.Group == "" {
			documents["/api/"+gv.Version] = document{plain: resourceList(gv, members[gv])}
			core.Items = append(core.Items, aggregatedGroup(gv, members[gv]))
			continue
		}
		only := metav1.GroupVersionForDiscovery{GroupVersion: gv.String(), Version: gv.Version}
		group := metav1.APIGroup{Name: gv.Group, Versions: []metav1.GroupVersionForDiscovery{only}, PreferredVersion: only}
		groups.Groups, named.Items = append(groups.Groups, group), append(named.Items, aggregatedGroup(gv, members[gv]))
		group.TypeMeta = metav1.TypeMeta{Kind: "APIGroup", APIVersion: "v1"}
		documents["/apis/"+gv.Group] = document{plain: group}
		documents["/apis/"+gv.String()] = document{plain: resourceList(gv, members[gv])}
	}
	documents["/api"] = document{&metav1.APIVersions{
		TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"},
		ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{},
	}, core}
	documents["/apis"] = document{groups, named}
	documents[""] = document{plain: metav1.RootPaths{Paths: slices.Sorted(maps.Keys(documents))}}
	return documents
}

func resourceList(gv schema.GroupVersion, members []*kinds.Kind) *metav1.APIResourceList {
	list := &metav1.APIResourceList{TypeMeta: metav1.TypeMeta{Kind: "APIResourceList", APIVersion: "v1"}, GroupVersion: gv.String()}
	for _, kind := range members {
		verbs, _ := verbsOf(kind, "")
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: kind.Plural, SingularName: kind.Singular(), Namespaced: kind.Namespaced, Kind: kind.Kind,
			Verbs: metav1.Verbs(verbs), ShortNames: kind.ShortNames, Categories: kind.Categories,
		})
		for _, name := range subresourcesOf(kind) {
			verbs, _ := verbsOf(kind, name)
			gvk := responseKind(kind, name)
			resource := metav1.APIResource{Name: kind.Plural + "/" + name, Namespaced: kind.Namespaced, Kind: gvk.Kind, Verbs: metav1.Verbs(verbs)}
			if gvk.GroupVersion() != gv {
				resource.Group, resource.Version = gvk.Group, gvk.Version
			}
			list.APIResources = append(list.APIResources, resource)
		}
	}
	return list
}

func aggregatedGroup(gv schema.GroupVersion, members []*kinds.Kind) discoveryv2.APIGroupDiscovery {
	served := discoveryv2.APIVersionDiscovery{Version: gv.Version, Freshness: discoveryv2.DiscoveryFreshnessCurrent}
	for _, kind := range members {
		verbs, _ := verbsOf(kind, "")
		resource := discoveryv2.APIResourceDiscovery{
			Resource: kind.Plural, SingularResource: kind.Singular(), Scope: discoveryv2.ScopeCluster,
			ResponseKind: new(metav1.GroupVersionKind(kind.GroupVersionKind())),
			Verbs:        verbs, ShortNames: kind.ShortNames, Categories: kind.Categories,
		}
		if kind.Namespaced {
			resource.Scope = discoveryv2.ScopeNamespace
		}
		for _, name := range subresourcesOf(kind) {
			verbs, _ := verbsOf(kind, name)
			resource.Subresources = append(resource.Subresources, discoveryv2.APISubresourceDiscovery{
				Subresource: name, Verbs: verbs, ResponseKind: new(metav1.GroupVersionKind(responseKind(kind, name))),
			})
		}
		served.Resources = append(served.Resources, resource)
	}
	return discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: gv.Group}, Versions: []discoveryv2.APIVersionDiscovery{served}}
}

// serveDocument answers the paths that are not about objects.
func (c *call) serveDocument() error {
	path := strings.TrimSuffix(c.Path, "/")
	if path == "/healthz" || path == "/livez" || path == "/readyz" {
		c.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = c.w.Write([]byte("ok")) // a client that has gone cannot be told
		return nil
	}
	doc, found := c.describe().discovery()[path]
	if !found {
		return errNoRoute
	}
	if c.r.Method != http.MethodGet {
		return errMethod
	}
	answer, contentType := doc.plain, "application/json"
	for _, clause := range goautoneg.ParseAccept(c.r.Header.Get("Accept")) {
		if doc.aggregated != nil && clause.Params["as"] == "APIGroupDiscoveryList" && clause.Params["v"] == "v2" {
			answer, contentType = doc.aggregated, aggregatedType
		}
	}
	c.w.Header().Set("Content-Type", contentType)
	c.w.Header().Set("Vary", "Accept")
	return json.NewEncoder(c.w).Encode(answer)
}
