package image

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	maxDocumentSize = 8 << 20
	maxIndexDepth   = 4
)

// archiveFiles holds the files of an archive, by their names in it.
type archiveFiles map[string]archiveFile

type archiveFile struct {
	path string
	size int64
}

// images returns a source for each name in the archive, with that as its first name.
func (files archiveFiles) images() (sources []source, err error) {
	_, isLayout := files["index.json"]
	_, isDocker := files["manifest.json"]
	if !isLayout && !isDocker {
		return nil, errors.New("it has neither index.json nor manifest.json; make one with `docker save`")
	}
	if isLayout {
		sources, err = files.layoutImages()
	}
	if isDocker && err == nil && len(sources) == 0 {
		sources, err = files.dockerImages()
	}
	if err == nil && len(sources) == 0 {
		err = errors.New("no image in it has a name; save the image by name, not by ID")
	}
	return sources, err
}

func (files archiveFiles) layoutImages() ([]source, error) {
	var index v1.IndexManifest
	if _, err := files.decode("index.json", &index); err != nil {
		return nil, err
	}
	var sources []source
	for _, described := range index.Manifests {
		// The standard annotation holds either a whole name or, uselessly, only a tag.
		name := described.Annotations["org.opencontainers.image.ref.name"]
		if !strings.ContainsAny(name, "/:") {
			name = ""
		}
		name = cmp.Or(described.Annotations["io.containerd.image.name"], name)
		if name == "" || !forThisPlatform(described) {
			continue
		}
		ref, err := parseName(name)
		if err != nil {
			return nil, err
		}
		manifest, err := files.manifest(described, maxIndexDepth)
		if err != nil {
			return nil, fmt.Errorf("image %s: %w", name, err)
		}
		var layers []string
		for _, layer := range manifest.Layers {
			layers = append(layers, blobName(layer))
		}
		src, err := files.source(blobName(manifest.Config), layers)
		if err != nil {
			return nil, err
		}
		src.names = []string{fullName(ref), digestName(ref, described.Digest.String())}
		sources = append(sources, src)
	}
	return sources, nil
}

// manifest descends through indexes to this platform's image.
func (files archiveFiles) manifest(described v1.Descriptor, depth int) (manifest v1.Manifest, err error) {
	if !described.MediaType.IsIndex() {
		_, err := files.decode(blobName(described), &manifest)
		return manifest, err
	}
	var index v1.IndexManifest
	if _, err := files.decode(blobName(described), &index); err != nil {
		return manifest, err
	}
	for _, child := range index.Manifests {
		if depth > 0 && forThisPlatform(child) {
			return files.manifest(child, depth-1)
		}
	}
	return manifest, fmt.Errorf("it has no variant for %s", platform)
}

func (files archiveFiles) dockerImages() ([]source, error) {
	var images []struct {
		Config           string
		RepoTags, Layers []string
	}
	if _, err := files.decode("manifest.json", &images); err != nil {
		return nil, err
	}
	var sources []source
	for _, image := range images {
		src, err := files.source(image.Config, image.Layers)
		if err != nil {
			return nil, err
		}
		for _, tag := range image.RepoTags {
			ref, err := parseName(tag)
			if err != nil {
				return nil, err
			}
			src.names = []string{fullName(ref)}
			sources = append(sources, src)
		}
	}
	return sources, nil
}

// source gathers an image's files. Having no registry, it is known by its configuration's digest.
func (files archiveFiles) source(config string, layers []string) (src source, err error) {
	if src.config, err = files.decode(config, new(v1.ConfigFile)); err != nil {
		return source{}, err
	}
	digest, _, err := v1.SHA256(bytes.NewReader(src.config))
	if err != nil {
		return source{}, err
	}
	src.id, src.loaded = digest.String(), true
	for _, name := range layers {
		file, err := files.find(name)
		if err != nil {
			return source{}, err
		}
		src.layers = append(src.layers, blob{size: file.size, open: func() (io.ReadCloser, error) { return os.Open(file.path) }})
	}
	return src, nil
}

func (files archiveFiles) find(name string) (archiveFile, error) {
	file, ok := files[path.Clean(name)]
	if !ok {
		return archiveFile{}, fmt.Errorf("%q is missing", name)
	}
	return file, nil
}

// decode reads a JSON document into value, and also returns its bytes.
func (files archiveFiles) decode(name string, value any) ([]byte, error) {
	file, err := files.find(name)
	if err != nil {
		return nil, err
	}
	if file.size > maxDocumentSize {
		return nil, fmt.Errorf("%q is larger than %d MiB", name, maxDocumentSize>>20)
	}
	data, err := os.ReadFile(file.path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return nil, fmt.Errorf("%q: %w", name, err)
	}
	return data, nil
}

func blobName(described v1.Descriptor) string {
	return path.Join("blobs", described.Digest.Algorithm, described.Digest.Hex)
}

func forThisPlatform(described v1.Descriptor) bool {
	return described.Platform == nil || described.Platform.Satisfies(platform)
}
