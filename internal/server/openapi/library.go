package openapi

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"

	"github.com/proa-project/proa/internal/kinds"
)

// Library keeps documents from one catalog to the next, so that a change to one definition
// builds only its own group's again. Its zero value is ready.
type Library struct {
	mu      sync.Mutex
	groups  map[string]*group
	builtin *part
}

// group is one version of an API group.
type group struct {
	kinds []*kinds.Kind
	hash  string
	v3    lazyDocument
	// custom is nil if the group has no custom kinds.
	custom *part
}

// part is a share of the one document of version 2.
type part struct {
	json, protobuf lazyDocument
}

// Handler serves /openapi/v2, /openapi/v3 and what lies beneath it, for the served kinds
// that are not internal. Each document is built when it is first needed. The built-in kinds
// and the version must be the same in every call.
func (l *Library) Handler(served []*kinds.Kind, version string) http.Handler {
	var builtin []*kinds.Kind
	byPath := map[string][]*kinds.Kind{}
	for _, kind := range served {
		if kind.Internal {
			continue
		}
		if byPath[groupPath(kind)] = append(byPath[groupPath(kind)], kind); kind.Custom == nil {
			builtin = append(builtin, kind)
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.builtin == nil {
		l.builtin = newPart(func() ([]byte, error) { return describe(v2, builtin, version) })
	}
	mux, links, groups := http.NewServeMux(), node{}, map[string]*group{}
	var parts []*part
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		g := l.groups[path]
		if g == nil || !slices.Equal(g.kinds, byPath[path]) {
			g = newGroup(byPath[path], version)
		}
		if groups[path] = g; g.custom != nil {
			parts = append(parts, g.custom)
		}
		links[path] = node{"serverRelativeURL": "/openapi/v3/" + path + "?hash=" + g.hash}
		mux.Handle("GET /openapi/v3/"+path, offer{jsonType: g.v3})
	}
	l.groups = groups

	index := offer{jsonType: lazily(jsonType, "", func() ([]byte, error) { return json.Marshal(node{"paths": links}) })}
	mux.Handle("GET /openapi/v3", index)
	mux.Handle("GET /openapi/v3/{$}", index)
	whole := l.builtin
	if len(parts) > 0 {
		whole = join(append(parts, l.builtin))
	}
	mux.Handle("GET /openapi/v2", offer{jsonType: whole.json, protobufType: whole.protobuf, oldProtobufType: whole.protobuf})
	return mux
}

func newGroup(members []*kinds.Kind, version string) *group {
	g := &group{kinds: members, hash: fingerprint(members, version)}
	g.v3 = lazily(jsonType, g.hash, func() ([]byte, error) { return describe(v3, members, version) })
	if custom := slices.DeleteFunc(slices.Clone(members), func(kind *kinds.Kind) bool { return kind.Custom == nil }); len(custom) > 0 {
		g.custom = newPart(func() ([]byte, error) { return supplement(custom) })
	}
	return g
}

// thisBuild tells one program from another by its modules and their versions.
var thisBuild = sync.OnceValue(func() [sha256.Size]byte {
	info, _ := debug.ReadBuildInfo() // nil prints too
	return sha256.Sum256(fmt.Append(nil, info))
})

// fingerprint hashes all that a group's document is made from, so that the index can link to
// it without building it.
func fingerprint(members []*kinds.Kind, version string) string {
	inputs := fmt.Append(nil, thisBuild(), version)
	for _, kind := range members {
		inputs = fmt.Append(inputs, kind.Info, kind.ListKind(), slices.Sorted(maps.Keys(kind.Subresources)))
		if kind.Custom != nil {
			declared, _ := kind.Custom.Definition.Spec.Marshal() // it has been stored this way
			inputs = append(inputs, declared...)
		}
	}
	return fmt.Sprintf("%X", sha256.Sum256(inputs))
}

func newPart(swagger func() ([]byte, error)) *part {
	return &part{json: lazily(jsonType, "", swagger), protobuf: lazily(protobufType, "", func() ([]byte, error) {
		text, err := swagger()
		if err != nil {
			return nil, err
		}
		parsed, err := openapiv2.ParseDocument(text)
		if err != nil {
			return nil, err
		}
		return proto.Marshal(parsed)
	})}
}

// join makes one document of parts. Where they differ, the last has its way.
func join(parts []*part) *part {
	return &part{
		json: lazily(jsonType, "", func() ([]byte, error) { return joinJSON(parts) }),
		// Messages laid end to end read as one, with their lists joined.
		protobuf: lazily(protobufType, "", func() (whole []byte, _ error) {
			for _, p := range parts {
				content, err := p.protobuf.content()
				if err != nil {
					return nil, err
				}
				whole = append(whole, content...)
			}
			return whole, nil
		}),
	}
}

func joinJSON(parts []*part) ([]byte, error) {
	// Decoding into a map that has entries adds to them.
	var whole struct {
		Swagger             json.RawMessage            `json:"swagger"`
		Info                json.RawMessage            `json:"info"`
		Paths               map[string]json.RawMessage `json:"paths"`
		Definitions         map[string]json.RawMessage `json:"definitions"`
		SecurityDefinitions json.RawMessage            `json:"securityDefinitions"`
		Security            json.RawMessage            `json:"security"`
	}
	for _, p := range parts {
		content, err := p.json.content()
		if err == nil {
			err = json.Unmarshal(content, &whole)
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(&whole)
}
