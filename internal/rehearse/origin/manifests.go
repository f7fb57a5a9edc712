package origin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/proa-project/proa/internal/configfile"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/wire"
)

// Document is one object of a manifest.
type Document struct {
	wire.Document
	File string
	// text is the whole file's.
	text []byte
}

// Kustomize renders the kustomization in a directory.
type Kustomize func(dir string) ([]byte, error)

// Manifests reads a file, the .yaml, .yml and .json files below a directory, or a kustomization.
func Manifests(path string, kustomize Kustomize) ([]Document, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s%s", path, nearest.Hint(filepath.Base(path), namesIn(filepath.Dir(path))))
	} else if err != nil {
		return nil, err
	}
	if !info.IsDir() && isKustomization(info.Name()) {
		path = filepath.Dir(path)
	}
	return read(path, kustomize)
}

func isKustomization(name string) bool {
	return name == "kustomization.yaml" || name == "kustomization.yml" || name == "Kustomization"
}

// namesIn returns none for what cannot be read as a directory.
func namesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func read(path string, kustomize Kustomize) (documents []Document, err error) {
	var text []byte
	switch names := namesIn(path); {
	case slices.ContainsFunc(names, isKustomization):
		text, err = kustomize(path)
	case slices.Contains(names, "Chart.yaml"):
		err = errors.New("it is a chart: render it with `helm template`, and name the result")
	case isDir(path):
		return readDir(path, kustomize)
	default:
		text, err = configfile.Text(path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return Parse(path, text)
}

// Parse splits the text of a manifest.
func Parse(file string, text []byte) (documents []Document, err error) {
	parsed, err := wire.Documents(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	for _, document := range parsed {
		documents = append(documents, Document{document, file, text})
	}
	return documents, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func readDir(dir string, kustomize Kustomize) (documents []Document, err error) {
	entries, err := os.ReadDir(dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		if name := entries[i].Name(); name[0] != '.' && (entries[i].IsDir() || slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name))) {
			var more []Document
			more, err = read(filepath.Join(dir, name), kustomize)
			documents = append(documents, more...)
		}
	}
	return documents, err
}
