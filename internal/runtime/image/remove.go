package image

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/proa-project/proa/internal/runtime"
)

// shortIDLength is how many digits of an ID people are shown.
const shortIDLength = 12

// discarded begins the name of a layer that waits, among the stages, to be deleted.
const discarded = "discarded-"

// ShortID returns the first digits of an image's ID, which Remove accepts.
func ShortID(id string) string {
	digits := id[strings.LastIndex(id, ":")+1:]
	return digits[:min(len(digits), shortIDLength)]
}

// Tags returns those of an image's names that are not digests.
func Tags(image runtime.StoredImage) []string {
	return slices.DeleteFunc(slices.Clone(image.Names), isDigest)
}

func isDigest(name string) bool { return strings.Contains(name, "@") }

// ListImages returns the images ordered by ID, each with its digests before its tags. A loaded
// image is pinned until another takes its name.
func (s *Store) ListImages(context.Context) (images []runtime.StoredImage, err error) {
	records, err := readAll[record](filepath.Join(s.dir, imagesDir))
	if err != nil {
		return nil, err
	}
	aliases, err := readAll[alias](filepath.Join(s.dir, namesDir))
	if err != nil {
		return nil, err
	}
	holders, _, err := s.holders()
	if err != nil {
		return nil, err
	}
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(aliases, func(a, b alias) int {
		return cmp.Or(strings.Count(b.Name, "@")-strings.Count(a.Name, "@"), cmp.Compare(a.Name, b.Name))
	})
	byID := map[string][]alias{}
	for _, a := range aliases {
		byID[a.ID] = append(byID[a.ID], a)
	}
	for _, r := range records {
		image := runtime.StoredImage{ID: r.ID, Size: r.Size, InUse: len(holders[r.ID]) > 0}
		for _, a := range byID[r.ID] {
			image.Names, image.Pinned = append(image.Names, a.Name), image.Pinned || a.Loaded
		}
		images = append(images, image)
	}
	return images, nil
}

// RemoveImage deletes an image under all its names, and the layers that no other needs. An
// image that is not there is no error.
func (s *Store) RemoveImage(ctx context.Context, id string) error {
	return s.removing(ctx, func(images []runtime.StoredImage) error {
		if i := slices.IndexFunc(images, func(image runtime.StoredImage) bool { return image.ID == id }); i >= 0 {
			return s.forget(images[i])
		}
		return nil
	})
}

// Remove deletes the image that a person means by a name, an ID or a short ID. If that is
// one of several tags, only the tag goes. It returns what went, in full.
func (s *Store) Remove(ctx context.Context, given string) (removed []string, err error) {
	name := given
	if ref, err := parseName(given); err == nil {
		name = fullName(ref)
	}
	err = s.removing(ctx, func(images []runtime.StoredImage) error {
		images = slices.DeleteFunc(images, func(image runtime.StoredImage) bool {
			return !slices.Contains(image.Names, name) && image.ID != given && ShortID(image.ID) != given
		})
		switch {
		case len(images) == 0:
			return errors.New("the node has no such image")
		case len(images) > 1:
			return errors.New("several images have this ID: give a name")
		}
		tags := Tags(images[0])
		if len(tags) > 1 && slices.Contains(tags, name) && !images[0].InUse {
			removed = []string{name}
			return os.Remove(s.path(namesDir, name))
		}
		if removed = tags; len(tags) == 0 {
			removed = []string{images[0].ID}
		}
		return s.forget(images[0])
	})
	return removed, err
}

// removing calls remove with the store locked, and then collects what is left over. It
// creates no file, since a full disk is the usual reason for it.
func (s *Store) removing(ctx context.Context, remove func([]runtime.StoredImage) error) error {
	staging := filepath.Join(s.dir, stagingDir)
	sweep(staging)
	defer sweep(staging)
	return s.alone(func() error {
		images, err := s.ListImages(ctx)
		if err != nil {
			return err
		}
		if err := remove(images); err != nil {
			return err
		}
		return s.discardLayers()
	})
}

func (s *Store) forget(image runtime.StoredImage) error {
	holders, files, err := s.holders()
	if err != nil {
		return err
	}
	if names := holders[image.ID]; len(names) > 0 {
		return fmt.Errorf("%w by %s", runtime.ErrImageInUse, strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", "))
	}
	for _, name := range image.Names {
		files = append(files, s.path(namesDir, name))
	}
	for _, file := range append(files, s.path(imagesDir, image.ID)) {
		if err := removeIfThere(file); err != nil {
			return err
		}
	}
	return nil
}

// discardLayers moves the layers of no image, stored or staged, to where sweep deletes them.
func (s *Store) discardLayers() error {
	staging := filepath.Join(s.dir, stagingDir)
	records, err := readAll[record](filepath.Join(s.dir, imagesDir))
	if err != nil {
		return err
	}
	stages, err := os.ReadDir(staging)
	if err != nil {
		return err
	}
	for _, stage := range stages {
		if strings.HasPrefix(stage.Name(), discarded) {
			continue
		}
		staged, err := readAll[record](filepath.Join(staging, stage.Name(), imagesDir))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		records = append(records, staged...)
	}
	needed := map[string]bool{}
	for _, r := range records {
		for _, layer := range r.Layers {
			needed[layer.Hex] = true
		}
	}
	layers, err := os.ReadDir(filepath.Join(s.dir, layersDir))
	for _, layer := range layers {
		if !needed[layer.Name()] {
			err = errors.Join(err, os.Rename(filepath.Join(s.dir, layersDir, layer.Name()), filepath.Join(staging, discarded+rand.Text())))
		}
	}
	return err
}
