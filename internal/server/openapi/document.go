package openapi

import (
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/proa-project/proa/internal/kinds"
)

// dialect is a version of OpenAPI.
type dialect int

const (
	v2 dialect = iota
	v3
)

// node is a JSON object.
type node = map[string]any

// builder assembles one document.
type builder struct {
	dialect     dialect
	paths       map[string]node
	definitions map[string]*schema
}

func describe(d dialect, served []*kinds.Kind, version string) node {
	b := &builder{dialect: d, paths: map[string]node{}, definitions: map[string]*schema{}}
	for _, kind := range served {
		b.addKind(kind)
	}
	info := node{"title": "Kubernetes", "version": version}
	security := node{"BearerToken": node{
		"type": "apiKey", "name": "authorization", "in": "header", "description": "Bearer Token authentication",
	}}
	if d == v2 {
		return node{
			"swagger": "2.0", "info": info, "paths": b.paths, "definitions": b.definitions,
			"securityDefinitions": security, "security": []node{{"BearerToken": []string{}}},
		}
	}
	return node{
		"openapi": "3.0.0", "info": info, "paths": b.paths,
		"components": node{"schemas": b.definitions, "securitySchemes": security},
	}
}

// operation is one method of one path, in neither dialect.
type operation struct {
	method, action  string
	id, description string
	tag             string
	kind            groupVersionKind
	query           []parameter

	// body is nil if there is none. It comes in any media type, unless consumes is set.
	body         *schema
	bodyOptional bool
	consumes     []string

	result   *schema
	produces []string
	// codes are the statuses of success besides 200.
	codes []int
}

type parameter struct {
	name, valueType, description string
}

func (b *builder) addOperation(path string, op operation) {
	if b.paths[path] == nil {
		b.paths[path] = node{}
		if parameters := b.pathParameters(path); parameters != nil {
			b.paths[path]["parameters"] = parameters
		}
	}
	out := node{
		"operationId": op.id, "description": op.description, "tags": []string{op.tag},
		"x-kubernetes-action": op.action, "x-kubernetes-group-version-kind": op.kind,
	}
	var parameters []node
	for _, p := range op.query {
		parameters = append(parameters, b.parameter("query", p))
	}
	if op.consumes == nil {
		op.consumes = []string{"*/*"}
	}

	var success node
	if b.dialect == v2 {
		out["consumes"], out["produces"], out["schemes"] = op.consumes, op.produces, []string{"https"}
		if op.body != nil {
			parameters = append(parameters, node{"name": "body", "in": "body", "required": !op.bodyOptional, "schema": op.body})
		}
		success = node{"schema": op.result}
	} else {
		if op.body != nil {
			out["requestBody"] = node{"content": content(op.consumes, op.body), "required": !op.bodyOptional}
		}
		success = node{"content": content(op.produces, op.result)}
	}
	responses := node{"401": node{"description": "Unauthorized"}}
	for _, code := range append(op.codes, http.StatusOK) {
		response := maps.Clone(success)
		response["description"] = http.StatusText(code)
		responses[strconv.Itoa(code)] = response
	}
	out["responses"] = responses
	if parameters != nil {
		out["parameters"] = parameters
	}
	b.paths[path][op.method] = out
}

func content(mediaTypes []string, s *schema) node {
	byType := node{}
	for _, mediaType := range mediaTypes {
		byType[mediaType] = node{"schema": s}
	}
	return byType
}

func (b *builder) pathParameters(path string) (parameters []node) {
	for _, name := range []string{"name", "namespace"} {
		if strings.Contains(path, "{"+name+"}") {
			p := b.parameter("path", parameter{name, "string", "The object's " + name + "."})
			p["required"] = true
			parameters = append(parameters, p)
		}
	}
	return parameters
}

func (b *builder) parameter(in string, p parameter) node {
	out := node{"name": p.name, "in": in, "description": p.description}
	if b.dialect == v2 {
		out["type"] = p.valueType
	} else {
		out["schema"] = node{"type": p.valueType}
	}
	return out
}
