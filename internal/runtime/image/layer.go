package image

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/go-archive"
	"github.com/moby/go-archive/compression"
)

// maxLinks is how many symbolic links Linux follows in one path.
const maxLinks = 40

// readLayer passes a layer's tar stream to use, and then checks its digest.
func readLayer(ctx context.Context, layer blob, diffID v1.Hash, use func(io.Reader) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	stored, err := layer.open()
	if err != nil {
		return err
	}
	defer func() { _ = stored.Close() }()
	plain, err := compression.DecompressStream(cancellable{ctx, stored})
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	return verify(plain, diffID, use)
}

// verify passes r to use, reads what that leaves, and checks the digest of the whole.
func verify(r io.Reader, want v1.Hash, use func(io.Reader) error) error {
	hash, err := v1.Hasher(want.Algorithm)
	if err != nil {
		return err
	}
	if err := use(io.TeeReader(r, hash)); err != nil {
		return err
	}
	if _, err := io.Copy(hash, r); err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", hash.Sum(nil)); got != want.Hex {
		return fmt.Errorf("digest mismatch: the content has %s:%s", want.Algorithm, got)
	}
	return nil
}

// unpack extracts a layer into a new directory. The archive package keeps every entry
// inside that, if need be by moving it; we refuse a layer that climbs out instead.
func unpack(layer io.Reader, dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	r, w := io.Pipe()
	checked, implied := make(chan error, 1), map[string]bool{}
	go func() {
		err := checkEntries(io.TeeReader(layer, w), implied)
		w.CloseWithError(err)
		checked <- err
	}()
	err := archive.Unpack(r, dir, &archive.TarOptions{WhiteoutFormat: archive.OverlayWhiteoutFormat, BestEffortXattrs: true})
	r.CloseWithError(err)
	if err := cmp.Or(<-checked, err); err != nil {
		return err
	}
	return markImplied(dir, implied)
}

// checkEntries fails at the first entry that points outside the layer's root. It notes of each
// directory whether that is only implied by what is in it.
func checkEntries(layer io.Reader, implied map[string]bool) error {
	links := symlinks{}
	for entries := tar.NewReader(layer); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		place, inside := links.resolve(entry.Name)
		if entry.Typeflag == tar.TypeDir {
			implied[place] = false
		}
		for parent := path.Dir(place); parent != "."; parent = path.Dir(parent) {
			if _, known := implied[parent]; known {
				break
			}
			implied[parent] = true
		}
		target := ""
		if inside && entry.Typeflag == tar.TypeLink {
			target, inside = links.resolve(entry.Linkname)
		}
		switch {
		case !inside:
			return fmt.Errorf("entry %q points outside the image's root", entry.Name)
		case entry.Typeflag == tar.TypeSymlink:
			links[place] = entry.Linkname
		case links[target] != "": // A hard link to a symbolic link is another.
			links[place] = links[target]
		default:
			delete(links, place)
		}
	}
}

// symlinks maps the places of a layer's symbolic links to their targets.
type symlinks map[string]string

// resolve follows links in all but the last element of name.
func (links symlinks) resolve(name string) (place string, inside bool) {
	place = "."
	rest := strings.Split(strings.Trim(name, "/"), "/")
	for followed := 0; len(rest) > 0; {
		next := path.Join(place, rest[0])
		rest = rest[1:]
		target, isLink := links[next]
		switch {
		case next == "..":
			return "", false
		case !isLink || len(rest) == 0:
			place = next
		case followed == maxLinks:
			return "", false
		default:
			if followed++; path.IsAbs(target) {
				place = "."
			}
			rest = append(strings.Split(target, "/"), rest...)
		}
	}
	return place, true
}

// cancellable is a reader that fails once its context ends.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}
