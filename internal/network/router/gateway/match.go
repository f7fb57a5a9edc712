package gateway

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/proa-project/proa/internal/network/router/table"
)

// The first number of a rank. A GRPCRoute takes only gRPC, so it comes before any HTTPRoute.
const (
	prefixRank = iota
	patternRank
	exactRank
	grpcRank
)

const exact, pattern = "Exact", "RegularExpression"

func httpEntry(m v1.HTTPRouteMatch) (e entry, err error) {
	path := ptr.Deref(m.Path, v1.HTTPPathMatch{})
	class, value := prefixRank, ptr.Deref(path.Value, "/")
	switch kind := ptr.Deref(path.Type, v1.PathMatchPathPrefix); kind {
	case v1.PathMatchPathPrefix:
		e.Match, err = table.PathMatch(value, false)
	case v1.PathMatchExact:
		class = exactRank
		e.Match, err = table.PathMatch(value, true)
	default:
		class, e.Match.Path = patternRank, new(table.Text)
		*e.Match.Path, err = textOf(&kind, value)
	}
	if err != nil {
		return e, fmt.Errorf("the path %q: %w", value, err)
	}
	e.Match.Method = string(ptr.Deref(m.Method, ""))
	for _, h := range m.Headers {
		if err := addField(&e.Match.Headers, http.CanonicalHeaderKey(string(h.Name)), h.Type, h.Value); err != nil {
			return e, err
		}
	}
	for _, q := range m.QueryParams {
		if err := addField(&e.Match.Query, string(q.Name), q.Type, q.Value); err != nil {
			return e, err
		}
	}
	e.rank = []int{class, len(e.Match.Prefix), min(len(e.Match.Method), 1), len(e.Match.Headers), len(e.Match.Query)}
	return e, nil
}

func grpcEntry(m v1.GRPCRouteMatch) (e entry, err error) {
	method := ptr.Deref(m.Method, v1.GRPCMethodMatch{})
	names, expression := []string{ptr.Deref(method.Service, ""), ptr.Deref(method.Method, "")}, ""
	for _, name := range names {
		switch text, err := textOf(method.Type, name); {
		case err != nil:
			return e, fmt.Errorf("the method %q: %w", name, err)
		case name == "":
			expression += "/[^/]+"
		case text.Pattern != nil:
			expression += "/(?:" + unanchored(name) + ")"
		default:
			expression += "/" + regexp.QuoteMeta(name)
		}
	}
	e.Match = table.Match{GRPC: true, Path: new(table.Text)}
	if *e.Match.Path, err = table.Pattern(expression); err != nil {
		return e, err
	}
	for _, h := range m.Headers {
		if err := addField(&e.Match.Headers, http.CanonicalHeaderKey(string(h.Name)), h.Type, h.Value); err != nil {
			return e, err
		}
	}
	e.rank = []int{grpcRank, len(names[0]), len(names[1]), len(e.Match.Headers)}
	return e, nil
}

// unanchored lets an expression that was written for a whole name stand within a path.
func unanchored(expression string) string {
	return strings.TrimSuffix(strings.TrimPrefix(expression, "^"), "$")
}

// addField leaves out a name that has been given before, as the API wants.
func addField[K ~string](fields *[]table.Field, name string, kind *K, value string) error {
	if slices.ContainsFunc(*fields, func(f table.Field) bool { return f.Name == name }) {
		return nil
	}
	text, err := textOf(kind, value)
	if err != nil {
		return fmt.Errorf("the match of %s: %w", name, err)
	}
	*fields = append(*fields, table.Field{Name: name, Text: text})
	return nil
}

func textOf[K ~string](kind *K, value string) (table.Text, error) {
	switch ptr.Deref(kind, exact) {
	case exact:
		return table.Text{Exact: value}, nil
	case pattern:
		return table.Pattern(value)
	}
	return table.Text{}, fmt.Errorf("the router knows no match of type %q", *kind)
}
