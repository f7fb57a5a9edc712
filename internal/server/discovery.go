package server

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/munnerz/goautoneg"
	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/proa-project/proa/internal/kinds"
)

const aggregatedType = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

// groupVersion is what one version of a group offers. Both forms of discovery are made from
// these, so that they agree.
type groupVersion struct {
	group                          string
	groupPriority, versionPriority int32
	discoveryv2.APIVersionDiscovery
}

func (gv groupVersion) name() schema.GroupVersion {
	return schema.GroupVersion{Group: gv.group, Version: gv.Version}
}

func groupVersionsOf(served []*kinds.Kind) (all []groupVersion) {
	places := map[schema.GroupVersion]int{}
	for _, kind := range slices.SortedStableFunc(slices.Values(served), func(a, b *kinds.Kind) int { return strings.Compare(a.Plural, b.Plural) }) {
		name := kind.GroupVersionKind().GroupVersion()
		i, known := places[name]
		if !known {
			i, places[name] = len(all), len(all)
			all = append(all, groupVersion{kind.Group, kinds.GroupPriority(kind.Group), kinds.BuiltinVersionPriority,
				discoveryv2.APIVersionDiscovery{Version: kind.Version, Freshness: discoveryv2.DiscoveryFreshnessCurrent}})
			if kind.Custom != nil {
				all[i].versionPriority = kinds.CustomVersionPriority
			}
		}
		all[i].Resources = append(all[i].Resources, resourceOf(kind))
	}
	return all
}

func resourceOf(kind *kinds.Kind) discoveryv2.APIResourceDiscovery {
	resource := discoveryv2.APIResourceDiscovery{
		Resource: kind.Plural, SingularResource: kind.Singular(), Scope: discoveryv2.ScopeCluster,
		ResponseKind: new(metav1.GroupVersionKind(kind.GroupVersionKind())),
		Verbs:        verbsOf(kind, ""), ShortNames: kind.ShortNames, Categories: kind.Categories,
	}
	if kind.Namespaced {
		resource.Scope = discoveryv2.ScopeNamespace
	}
	for _, name := range subresourcesOf(kind) {
		resource.Subresources = append(resource.Subresources, discoveryv2.APISubresourceDiscovery{
			Subresource: name, Verbs: verbsOf(kind, name), ResponseKind: new(metav1.GroupVersionKind(responseKind(kind, name))),
		})
	}
	return resource
}

// groups returns Proa's own groups and those of aggregated servers, the preferred first.
func (c *call) groups() (groups []discoveryv2.APIGroupDiscovery) {
	all := slices.Concat(c.describe().groupVersions(), groupVersionsOf(c.usageKinds()))
	for _, offer := range c.Aggregator.Offers() {
		claimed := groupVersion{offer.Spec.Group, offer.Spec.GroupPriorityMinimum, offer.Spec.VersionPriority, offer.Discovery}
		all = append(slices.DeleteFunc(all, func(gv groupVersion) bool { return gv.name() == claimed.name() }), claimed)
	}
	priorities := map[string]int32{}
	for _, gv := range all {
		priorities[gv.group] = max(priorities[gv.group], gv.groupPriority)
	}
	slices.SortFunc(all, func(a, b groupVersion) int {
		return cmp.Or(cmp.Compare(priorities[b.group], priorities[a.group]), cmp.Compare(a.group, b.group),
			cmp.Compare(b.versionPriority, a.versionPriority), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
	})
	for _, gv := range all {
		if len(groups) == 0 || groups[len(groups)-1].Name != gv.group {
			groups = append(groups, discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: gv.group}})
		}
		groups[len(groups)-1].Versions = append(groups[len(groups)-1].Versions, gv.APIVersionDiscovery)
	}
	return groups
}

// discover answers /api and /apis, and the groups and versions beneath them.
func (c *call) discover(parts []string) error {
	core := parts[0] == "api"
	groups := slices.DeleteFunc(c.groups(), func(g discoveryv2.APIGroupDiscovery) bool { return core != (g.Name == "") })
	if len(parts) == 1 {
		return c.discoverRoot(core, groups)
	}
	if core {
		parts = slices.Insert(parts, 1, "")
	}
	for _, group := range groups {
		if group.Name != parts[1] {
			continue
		}
		if len(parts) == 2 {
			legacy := legacyGroup(group)
			legacy.TypeMeta = metav1.TypeMeta{Kind: "APIGroup", APIVersion: "v1"}
			return c.sendDocument("application/json", legacy)
		}
		for _, offered := range group.Versions {
			if offered.Version == parts[2] {
				return c.sendDocument("application/json", legacyResources(group.Name, offered))
			}
		}
	}
	return errNoRoute
}

func (c *call) discoverRoot(core bool, groups []discoveryv2.APIGroupDiscovery) error {
	c.w.Header().Set("Vary", "Accept")
	for _, clause := range goautoneg.ParseAccept(c.r.Header.Get("Accept")) {
		if clause.Params["as"] == "APIGroupDiscoveryList" && clause.Params["v"] == "v2" {
			return c.sendDocument(aggregatedType, &discoveryv2.APIGroupDiscoveryList{
				TypeMeta: metav1.TypeMeta{Kind: "APIGroupDiscoveryList", APIVersion: discoveryv2.SchemeGroupVersion.String()}, Items: groups,
			})
		}
	}
	if core {
		return c.sendDocument("application/json", &metav1.APIVersions{
			TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"},
			ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{{ClientCIDR: "0.0.0.0/0", ServerAddress: c.r.Host}},
		})
	}
	list := &metav1.APIGroupList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupList", APIVersion: "v1"}}
	for _, group := range groups {
		list.Groups = append(list.Groups, legacyGroup(group))
	}
	return c.sendDocument("application/json", list)
}

func legacyGroup(group discoveryv2.APIGroupDiscovery) metav1.APIGroup {
	legacy := metav1.APIGroup{Name: group.Name}
	for _, offered := range group.Versions {
		legacy.Versions = append(legacy.Versions, metav1.GroupVersionForDiscovery{GroupVersion: group.Name + "/" + offered.Version, Version: offered.Version})
	}
	legacy.PreferredVersion = legacy.Versions[0]
	return legacy
}

func legacyResources(group string, offered discoveryv2.APIVersionDiscovery) *metav1.APIResourceList {
	gv := schema.GroupVersion{Group: group, Version: offered.Version}
	list := &metav1.APIResourceList{TypeMeta: metav1.TypeMeta{Kind: "APIResourceList", APIVersion: "v1"}, GroupVersion: gv.String()}
	for _, r := range offered.Resources {
		namespaced := r.Scope == discoveryv2.ScopeNamespace
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: r.Resource, SingularName: r.SingularResource, Namespaced: namespaced, Kind: r.ResponseKind.Kind,
			Verbs: r.Verbs, ShortNames: r.ShortNames, Categories: r.Categories,
		})
		for _, sub := range r.Subresources {
			resource := metav1.APIResource{Name: r.Resource + "/" + sub.Subresource, Namespaced: namespaced, Kind: sub.ResponseKind.Kind, Verbs: sub.Verbs}
			if kind := sub.ResponseKind; kind.Group != gv.Group || kind.Version != gv.Version {
				resource.Group, resource.Version = kind.Group, kind.Version
			}
			list.APIResources = append(list.APIResources, resource)
		}
	}
	return list
}

// sendDocument lets a client that has the document already keep its copy.
func (c *call) sendDocument(contentType string, document any) error {
	encoded, err := json.Marshal(document)
	if err != nil {
		return err
	}
	tag := fmt.Sprintf(`"%X"`, sha256.Sum256(encoded))
	c.w.Header().Set("ETag", tag)
	c.w.Header().Set("Cache-Control", "no-cache, private")
	if c.r.Header.Get("If-None-Match") == tag {
		c.w.WriteHeader(http.StatusNotModified)
		return nil
	}
	c.w.Header().Set("Content-Type", contentType)
	_, _ = c.w.Write(append(encoded, '\n')) // a client that has gone cannot be told
	return nil
}
