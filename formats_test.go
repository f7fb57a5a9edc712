package proa_test

import (
	"archive/zip"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"k8s.io/client-go/kubernetes"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/internal/backup"
	"github.com/proa-project/proa/internal/restore"
	"github.com/proa-project/proa/internal/testetcd"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Each file in testdata holds one small cluster in every form that some release stored: as a data
// directory, as a snapshot, and in etcd. None may ever be changed or removed. Its keys guard nothing.
func TestWhatEarlierReleasesStoredOpensWhole(t *testing.T) {
	fixtures := must(filepath.Glob("testdata/format-*.zip"))
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		root, archive := t.TempDir(), must(zip.OpenReader(fixture))
		must(0, os.CopyFS(root, archive))
		must(0, archive.Close())
		read := func(name string, into any) {
			must(0, json.Unmarshal(must(os.ReadFile(filepath.Join(root, name))), into))
		}

		snapshot := must(backup.Open(filepath.Join(root, "snapshot.tar.gz")))
		must(0, restore.Run(t.Context(), snapshot, restore.Target{DataDir: filepath.Join(root, "restored")}, time.Now()))
		var entries []*pb.PutRequest
		read("etcd.json", &entries)
		lone := testetcd.Start(t)
		for _, entry := range entries {
			must(lone.Put(t.Context(), entry))
		}

		var objects map[string]any
		read("objects.json", &objects)
		for dir, flags := range map[string][]string{"embedded": nil, "restored": nil, "on-etcd": testetcd.Flags(lone.Options(lone.URL))} {
			t.Run(filepath.Base(fixture)+"/"+dir, func(t *testing.T) {
				cluster := must(proa.Start(t.Context(), proa.Options{DataDir: filepath.Join(root, dir), SimNodes: 1, StorageFlags: flags}))
				defer func() { _ = cluster.Close() }()
				for path, want := range objects {
					var got any
					text, err := kubernetes.NewForConfigOrDie(cluster.RESTConfig()).RESTClient().Get().AbsPath(path).DoRaw(t.Context())
					if err != nil || json.Unmarshal(text, &got) != nil || !includes(got, want) {
						t.Errorf("%s is %s, %v", path, text, err)
					}
				}
			})
		}
	}
}

// includes allows for fields that a later release adds.
func includes(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name := range want {
			if !includes(fields[name], want[name]) {
				return false
			}
		}
		return fields != nil
	case []any:
		items, _ := got.([]any)
		return slices.EqualFunc(items, want, includes)
	}
	return got == want
}

// What a node keeps for a later release to adopt, and says to an earlier one's supervisor, is JSON
// too. Names may be added to the list, but none may be taken from it.
func TestStoredFieldsKeepTheirNames(t *testing.T) {
	for line := range strings.Lines(string(must(os.ReadFile("testdata/stored-fields.txt")))) {
		dir, names, _ := strings.Cut(line, ":")
		var source []byte
		for _, file := range must(filepath.Glob(filepath.Join("internal", dir, "*.go"))) {
			if !strings.HasSuffix(file, "_test.go") {
				source = append(source, must(os.ReadFile(file))...)
			}
		}
		for name := range strings.FieldsSeq(names) {
			if !regexp.MustCompile(`json:"` + name + `[,"]`).Match(source) {
				t.Errorf("%s no longer reads the field %q", dir, name)
			}
		}
	}
}
