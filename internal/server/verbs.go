package server

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/kinds"
)

type verbSet []string

func (v verbSet) has(verb string) bool { return slices.Contains(v, verb) }

var (
	allVerbs      = verbSet{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	oneByOneVerbs = verbSet{"create", "delete", "get", "list", "patch", "update", "watch"}
	partVerbs     = verbSet{"get", "patch", "update"}
	proxyVerbs    = verbSet{"create", "delete", "get", "patch", "update"}
)

// special is a subresource that is more than a part of its object.
type special struct {
	kind  string
	verbs verbSet
	// connect, if set, answers in place of the funnel.
	connect func(*call) error
}

var specials = map[*kinds.Kind]map[string]special{
	kinds.Pod: {
		"attach":      {"PodAttachOptions", verbSet{"create", "get"}, (*call).attach},
		"binding":     {"Binding", verbSet{"create"}, nil},
		"eviction":    {"Eviction", verbSet{"create"}, nil},
		"exec":        {"PodExecOptions", verbSet{"create", "get"}, (*call).exec},
		"log":         {"Pod", verbSet{"get"}, (*call).logs},
		"portforward": {"PodPortForwardOptions", verbSet{"create", "get"}, (*call).portForward},
		"proxy":       {"PodProxyOptions", proxyVerbs, (*call).proxyToPod},
	},
	kinds.Service:        {"proxy": {"ServiceProxyOptions", proxyVerbs, (*call).proxyToService}},
	kinds.ServiceAccount: {"token": {"TokenRequest", verbSet{"create"}, nil}},
	kinds.Node:           {"proxy": {"NodeProxyOptions", proxyVerbs, (*call).proxyToNode}},
}

// verbsOf returns what may be done at an endpoint, or nil if there is no such endpoint.
// Routing and discovery both ask it, so that they agree.
func verbsOf(kind *kinds.Kind, subresource string) verbSet {
	_, declared := kind.Subresources[subresource]
	switch {
	case declared && subresource == "finalize":
		return verbSet{"update"}
	case declared, subresource == "scale" && kind.Scale != nil:
		return partVerbs
	case subresource != "":
		return specials[kind][subresource].verbs
	case kind.Transient:
		return verbSet{"create"}
	case kind.ReadOnly:
		return verbSet{"get", "list"}
	case kind.NoDeleteCollection:
		return oneByOneVerbs
	default:
		return allVerbs
	}
}

func subresourcesOf(kind *kinds.Kind) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(kind.Subresources)), maps.Keys(specials[kind]))
	if kind.Scale != nil {
		names = append(names, "scale")
	}
	slices.Sort(names)
	return names
}

func responseKind(kind *kinds.Kind, subresource string) schema.GroupVersionKind {
	gvk := kind.GroupVersionKind()
	switch subresource {
	case "scale":
		return api.ScaleKind
	case "eviction":
		return api.EvictionKind
	case "token":
		return api.TokenRequestKind
	}
	if found, is := specials[kind][subresource]; is {
		gvk.Kind = found.kind
	}
	return gvk
}
