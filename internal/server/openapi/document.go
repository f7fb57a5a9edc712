package openapi

import (
	"encoding/json"
	"fmt"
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
	// custom holds the definitions of custom kinds and their lists.
	custom node
}

func build(d dialect, served []*kinds.Kind) (*builder, error) {
	b := &builder{dialect: d, paths: map[string]node{}, definitions: map[string]*schema{}, custom: node{}}
	for _, kind := range served {
		if err := b.addKind(kind); err != nil {
			return nil, fmt.Errorf("%v: %w", kind.GroupVersionKind(), err)
		}
	}
	return b, nil
}

// supplement returns, in version 2, what custom kinds add to the document of the built-in ones.
func supplement(custom []*kinds.Kind) ([]byte, error) {
	b, err := build(v2, custom)
	if err != nil {
		return nil, err
	}
	return json.Marshal(node{"swagger": "2.0", "info": node{"title": "", "version": ""}, "paths": b.paths, "definitions": b.custom})
}

func describe(d dialect, served []*kinds.Kind, version string) ([]byte, error) {
	b, err := build(d, served)
	if err != nil {
		return nil, err
	}
	definitions := b.custom
	for name, s := range b.definitions {
		definitions[name] = s
	}
	info := node{"title": "Kubernetes", "version": version}
	security := node{"BearerToken": node{
		"type": "apiKey", "name": "authorization", "in": "header", "description": "Bearer Token authentication",
	}}
	if d == v2 {
		return json.Marshal(node{
			"swagger": "2.0", "info": info, "paths": b.paths, "definitions": definitions,
			"securityDefinitions": security, "security": []node{{"BearerToken": []string{}}},
		})
	}
	return json.Marshal(node{
		"openapi": "3.0.0", "info": info, "paths": b.paths,
		"components": node{"schemas": definitions, "securitySchemes": security},
	})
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

var pathParameterDocs = map[string]string{"name": "The object's name.", "namespace": "The object's namespace.", "path": "The path to ask for."}

func (b *builder) pathParameters(path string) (parameters []node) {
	for _, name := range []string{"name", "namespace", "path"} {
		if strings.Contains(path, "{"+name+"}") {
			p := b.parameter("path", parameter{name, "string", pathParameterDocs[name]})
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
