package api

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/wire"
)

var rounds = flag.Int("rounds", 40, "how many generated writes to send for each kind")

// validExamples returns objects of the kind that can be created.
func validExamples(t *testing.T, kind *kinds.Kind) (valid []map[string]any) {
	var examples []struct {
		Object, Patch map[string]any
		Errors        []string
	}
	name := kind.Kind
	if kind.Stored != nil {
		name += "." + kind.Version
	}
	if text, err := os.ReadFile("../../internal/kinds/testdata/" + name + ".yaml"); err == nil {
		if err := yaml.Unmarshal(text, &examples); err != nil {
			t.Fatal(err)
		}
	}
	var more map[string]map[string]any
	if err := yaml.Unmarshal(must(os.ReadFile("testdata/valid.yaml")), &more); err != nil {
		t.Fatal(err)
	}
	if more[name] != nil {
		valid = append(valid, more[name])
	}
	for _, example := range examples {
		if len(example.Errors) == 0 || example.Patch != nil {
			valid = append(valid, example.Object)
		}
	}
	return valid
}

// pathsIn lists a JSON pointer for every value in a document.
func pathsIn(value any, at string) []string {
	paths := []string{at}
	switch typed := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(typed)) {
			if key != "managedFields" {
				paths = append(paths, pathsIn(typed[key], at+"/"+strings.NewReplacer("~", "~0", "/", "~1").Replace(key))...)
			}
		}
	case []any:
		for i, item := range typed {
			paths = append(paths, pathsIn(item, fmt.Sprint(at, "/", i))...)
		}
	}
	return paths
}

var oddValues = []string{`null`, `""`, `"x"`, `"0.5"`, `"50%"`, `0`, `-1`, `3`, `1e99`, `true`, `[]`, `[null]`, `[{}]`, `[""]`, `{}`, `{"a": "b"}`, `"2030-01-01T00:00:00Z"`}

// randomDocument is an object of the kind with random content, or {} if that has no JSON form.
func randomDocument(kind *kinds.Kind, random *rand.Rand) map[string]any {
	obj, document := kind.New(), map[string]any{}
	randfill.NewWithSeed(random.Int64()).NilChance(0.3+random.Float64()*0.65).NumElements(0, 2).MaxDepth(9).
		Funcs(func(raw *runtime.RawExtension, _ randfill.Continue) { raw.Raw = []byte(`{"a": [1]}`) }).Fill(obj)
	obj.SetManagedFields(nil)
	encoded, _ := json.Marshal(obj)
	_ = json.Unmarshal(encoded, &document)
	delete(document, "metadata")
	document["apiVersion"], document["kind"] = kind.GroupVersionKind().ToAPIVersionAndKind()
	return document
}

// Whatever is sent, the server answers without a panic, and what it stores reads back the
// same in JSON and in protobuf, and as a table.
func TestGeneratedWrites(t *testing.T) {
	for _, kind := range kinds.Builtin {
		if kind.Internal || kind.ReadOnly {
			continue
		}
		t.Run(kind.Plural+"."+kind.Version+"."+kind.Group, func(t *testing.T) {
			s, random := start(t), rand.New(rand.NewPCG(1, 1))
			collection := map[bool]string{true: "/api/", false: "/apis/"}[kind.Group == ""] + kind.GroupVersionKind().GroupVersion().String() +
				map[bool]string{true: "/namespaces/default/", false: "/"}[kind.Namespaced] + kind.Plural
			send := func(method, path, body, contentType string) reply {
				r := s.send(method, path, body, "Content-Type", contentType)
				if strings.Contains(r.body, "a bug in Proa") {
					t.Fatalf("%s\n%s %s %s", r.status().Message, method, path, body)
				}
				return r
			}
			var paths []string
			for _, example := range validExamples(t, kind) {
				var created struct{ Metadata struct{ Name string } }
				if r := send("POST", collection, string(must(json.Marshal(example))), ""); r.code == 201 && json.Unmarshal([]byte(r.body), &created) == nil {
					paths = append(paths, collection+"/"+created.Metadata.Name)
				}
			}
			if len(paths) == 0 && !kind.Transient {
				t.Fatal("the kind has no valid example")
			}
			for round := range *rounds {
				document := randomDocument(kind, random)
				if round%4 == 0 || kind.Transient {
					document["metadata"] = map[string]any{"generateName": "random-"}
					send("POST", collection+"?dryRun=All", string(must(json.Marshal(document))), "")
					continue
				}
				path := paths[random.IntN(len(paths))]
				var current map[string]any
				if r := s.send("GET", path, ""); r.code != 200 || json.Unmarshal([]byte(r.body), &current) != nil {
					t.Fatalf("%s gave %d %s", path, r.code, r.body)
				}
				endpoints := append([]string{"", ""}, slices.Sorted(maps.Keys(kind.Subresources))...)
				endpoint := strings.TrimSuffix(path+"/"+endpoints[random.IntN(len(endpoints))], "/") + "?fieldManager=test"
				if round%4 == 1 {
					document["metadata"] = map[string]any{"name": current["metadata"].(map[string]any)["name"]}
					patchType := []string{"merge-patch+json", "strategic-merge-patch+json", "apply-patch+yaml"}[random.IntN(3)]
					send("PATCH", endpoint, string(must(json.Marshal(document))), "application/"+patchType)
				} else {
					places := pathsIn(current, "")[1:]
					send("PATCH", endpoint, fmt.Sprintf(`[{"op": %q, "path": %q, "from": %q, "value": %s}]`,
						[]string{"replace", "replace", "remove", "add", "copy"}[random.IntN(5)],
						places[random.IntN(len(places))], places[random.IntN(len(places))], oddValues[random.IntN(len(oddValues))]), "application/json-patch+json")
				}
				s.checkReadsBack(kind, path)
			}
		})
	}
}

func (s *server) checkReadsBack(kind *kinds.Kind, path string) {
	s.t.Helper()
	decoded := kind.New()
	if err := wire.DecodeProtobuf([]byte(s.send("GET", path, "", "Accept", runtime.ContentTypeProtobuf).body), decoded); err != nil {
		s.t.Fatal(err)
	}
	kind.Default(decoded) // protobuf has no room for the kind of an embedded object
	if viaProtobuf, direct := must(json.Marshal(decoded)), bytes.TrimSpace([]byte(s.send("GET", path, "").body)); !bytes.Equal(viaProtobuf, direct) {
		s.t.Fatalf("%s differs between JSON and protobuf:\n%s", path, cmp.Diff(string(direct), string(viaProtobuf)))
	}
	s.expect(200, `"cells"`, "GET", path, "", "Accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
}
