package image

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Holder is something that needs images, such as a container.
type Holder struct {
	// Path is absolute, and exists for as long as the holder does. Once it is gone the
	// holder's claims are void, so that a crash cannot hold an image for ever.
	Path string `json:"path"`
	// Name is for people: "Pod default/web".
	Name string `json:"name"`
}

// use is one line of a holder's file.
type use struct {
	Holder
	ID string `json:"id"`
}

// Use returns the image that has the given runtime.Image.ID, and keeps every process from
// removing it until Release.
func (s *Store) Use(holder Holder, id string) (content Content, err error) {
	line, err := json.Marshal(use{holder, id})
	if err != nil {
		return Content{}, err
	}
	err = s.sharing(func() error {
		r, err := s.read(id)
		if err != nil {
			return err
		}
		content.Config, content.Restated = r.Config, r.Restated
		for _, layer := range r.Layers {
			content.Layers = append(content.Layers, s.layerPath(layer))
		}
		file, err := os.OpenFile(s.path(usesDir, holder.Path), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		_, err = file.Write(append([]byte("\n"), line...))
		return errors.Join(err, file.Close())
	})
	return content, err
}

// Release lets go of all the images of the holder with a path.
func (s *Store) Release(path string) error {
	return removeIfThere(s.path(usesDir, path))
}

// holders returns who uses each image, and the files of holders that are gone.
func (s *Store) holders() (byImage map[string][]string, stale []string, err error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, usesDir))
	if err != nil {
		return nil, nil, err
	}
	byImage = map[string][]string{}
	for _, entry := range entries {
		path := filepath.Join(s.dir, usesDir, entry.Name())
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		live := false
		for line := range bytes.Lines(data) {
			// A line that was cut short is that of a Use that failed.
			var u use
			if json.Unmarshal(line, &u) != nil {
				continue
			}
			if _, err := os.Lstat(u.Path); !errors.Is(err, fs.ErrNotExist) {
				byImage[u.ID], live = append(byImage[u.ID], u.Name), true
			}
		}
		if !live {
			stale = append(stale, path)
		}
	}
	return byImage, stale, nil
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
