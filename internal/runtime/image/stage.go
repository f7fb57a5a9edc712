package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
)

// parallelLayers is how many layers of an image are fetched and unpacked at once.
const parallelLayers = 3

// stagedDirs are in the order in which their content enters the store.
var stagedDirs = []string{layersDir, imagesDir, namesDir}

var platform = v1.Platform{OS: "linux", Architecture: goruntime.GOARCH}

// source is an image in a registry or an archive.
type source struct {
	id    string
	names []string
	// loaded marks one from an archive.
	loaded bool
	config []byte
	layers []blob
}

// blob is a layer as it is stored, compressed or not.
type blob struct {
	size int64
	open func() (io.ReadCloser, error)
}

// stage gathers images out of sight, to add all of them to the store or none.
type stage struct {
	store *Store
	dir   string
	lock  *os.File
	// recheck reads even the layers that the store has, to notice a corrupt source.
	recheck bool
}

// stage waits until no one else, in any process, has a stage with this key.
func (s *Store) stage(ctx context.Context, key string) (*stage, error) {
	parent := filepath.Join(s.dir, stagingDir)
	sweep(parent)
	st := &stage{store: s, dir: filepath.Join(parent, key)}
	var err error
	if st.lock, err = lockDir(ctx, st.dir); err != nil {
		return nil, err
	}
	for _, sub := range stagedDirs {
		path := filepath.Join(st.dir, sub)
		if err := errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o700)); err != nil {
			return nil, errors.Join(err, st.close())
		}
	}
	return st, nil
}

func (st *stage) close() error {
	return errors.Join(os.RemoveAll(st.dir), st.lock.Close())
}

// add unpacks the layers that the store lacks, and writes the image's records.
func (st *stage) add(ctx context.Context, src source) (record, error) {
	config, err := v1.ParseConfigFile(bytes.NewReader(src.config))
	if err != nil {
		return record{}, fmt.Errorf("read the image's configuration: %w", err)
	}
	if config.OS != "" && config.OS != platform.OS {
		return record{}, fmt.Errorf("the image is for %s, not %s", config.OS, platform.OS)
	}
	r := record{ID: src.id, Size: int64(len(src.config)), Config: config.Config, Layers: config.RootFS.DiffIDs}
	if len(r.Layers) != len(src.layers) {
		return record{}, fmt.Errorf("the image has %d layers, but its configuration lists %d", len(src.layers), len(r.Layers))
	}
	for _, layer := range src.layers {
		r.Size += layer.size
	}
	// From here on, the layers that the store has already are safe from collection.
	save := func() error {
		return st.store.sharing(func() error { return writeJSON(filepath.Join(st.dir, imagesDir, fileName(r.ID)), r) })
	}
	if err := save(); err != nil {
		return record{}, err
	}
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(parallelLayers)
	for i, diffID := range r.Layers {
		if slices.Index(r.Layers, diffID) == i {
			fetches.Go(func() error {
				if err := st.addLayer(ctx, src.layers[i], diffID); err != nil {
					return fmt.Errorf("layer %s: %w", diffID, err)
				}
				return nil
			})
		}
	}
	if err := fetches.Wait(); err != nil {
		return record{}, err
	}
	var dirs []string
	for _, diffID := range r.Layers {
		if dirs = append(dirs, filepath.Join(st.dir, layersDir, diffID.Hex)); !exists(dirs[len(dirs)-1]) {
			dirs[len(dirs)-1] = st.store.layerPath(diffID)
		}
	}
	if r.Restated, err = findRestated(dirs); err == nil && len(r.Restated) > 0 {
		err = save()
	}
	if err != nil {
		return record{}, err
	}
	for i, name := range src.names {
		a := alias{Name: name, ID: r.ID, Loaded: src.loaded && i == 0}
		if err := writeJSON(filepath.Join(st.dir, namesDir, fileName(name)), a); err != nil {
			return record{}, err
		}
	}
	return r, nil
}

func (st *stage) addLayer(ctx context.Context, layer blob, diffID v1.Hash) error {
	dir := filepath.Join(st.dir, layersDir, diffID.Hex)
	switch {
	case !exists(dir) && !exists(st.store.layerPath(diffID)):
		if err := readLayer(ctx, layer, diffID, func(r io.Reader) error { return unpack(r, dir) }); err != nil {
			// Another mirror may be tried.
			return errors.Join(err, os.RemoveAll(dir))
		}
	case st.recheck:
		return readLayer(ctx, layer, diffID, func(io.Reader) error { return nil })
	}
	return nil
}

// commit moves everything into the store.
func (st *stage) commit() error {
	// Otherwise a power cut could leave a name for layers that never reached the disk.
	if err := syncFilesystem(st.lock); err != nil {
		return err
	}
	return st.store.sharing(st.moveIn)
}

func (st *stage) moveIn() error {
	for _, sub := range stagedDirs {
		entries, err := os.ReadDir(filepath.Join(st.dir, sub))
		if err != nil {
			return err
		}
		for _, entry := range entries {
			err := os.Rename(filepath.Join(st.dir, sub, entry.Name()), filepath.Join(st.store.dir, sub, entry.Name()))
			// Another image may have brought the same layer meanwhile.
			if err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
