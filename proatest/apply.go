package proatest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

const fieldManager = "proatest"

// Apply applies the objects of a YAML or JSON manifest in order, on the server, and takes over
// fields that others own. Objects without a namespace go to "default".
func (c *Cluster) Apply(manifest string) {
	c.t.Helper()
	c.apply("applying", []byte(manifest))
}

// ApplyFiles is Apply for files, and for the .yaml, .yml and .json files in directories.
func (c *Cluster) ApplyFiles(paths ...string) {
	c.t.Helper()
	for _, path := range paths {
		files, err := manifestsAt(path)
		c.check("applying", err)
		applied := 0
		for _, file := range files {
			manifest, err := os.ReadFile(file)
			c.check("applying", err)
			applied += c.apply("applying "+file, manifest)
		}
		if applied == 0 {
			c.check("applying", fmt.Errorf("%s holds no object", path))
		}
	}
}

func manifestsAt(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if err == nil && files == nil {
		err = fmt.Errorf("%s holds no .yaml, .yml or .json file", path)
	}
	return files, err
}

func (c *Cluster) apply(doing string, manifest []byte) (objects int) {
	c.t.Helper()
	documents, err := wire.Documents(manifest)
	c.check(doing, err)
	for _, document := range documents {
		c.change(doing, func() error {
			gvk, served := document.GroupVersionKind(), c.parts.API.Catalog().Served
			i := slices.IndexFunc(served, func(kind *kinds.Kind) bool { return kind.GroupVersionKind() == gvk })
			if i < 0 {
				return fmt.Errorf("the cluster has no kind %q in version %q: apply its definition first", gvk.Kind, gvk.GroupVersion())
			}
			key := object.Key{Name: document.Name}
			if served[i].Namespaced {
				key.Namespace = cmp.Or(document.Namespace, metav1.NamespaceDefault)
			}
			return c.patch(served[i], key, types.ApplyYAMLPatchType, document.JSON)
		})
	}
	return len(documents)
}

func (c *Cluster) patch(kind *kinds.Kind, key object.Key, patchType types.PatchType, patch []byte) error {
	result := c.parts.API.Write(context.Background(), api.Request{
		Verb: api.Patch, Kind: kind, Key: key, PatchType: patchType, Patch: patch, Force: patchType == types.ApplyYAMLPatchType,
		User: admin, Manager: fieldManager, FieldValidation: metav1.FieldValidationStrict,
	})[0]
	for _, warning := range result.Warnings {
		c.t.Logf("proatest: %s %s: warning: %s", kind.Kind, key, warning)
	}
	if result.Err != nil {
		return fmt.Errorf("%s %s: %w", kind.Kind, key, result.Err)
	}
	return nil
}
