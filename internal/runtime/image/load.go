package image

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/go-archive/compression"
)

// Load adds the images in an OCI layout or `docker save` archive, which may be compressed,
// and returns their names in full. If anything is wrong with the archive, it adds nothing.
func (s *Store) Load(ctx context.Context, r io.Reader) (names []string, err error) {
	st, err := s.stage(ctx, rand.Text())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, st.close()) }()
	st.recheck = true
	files, err := spool(cancellable{ctx, r}, st.dir)
	if err != nil {
		return nil, fmt.Errorf("not a valid image archive: %w", err)
	}
	sources, err := files.images()
	if err != nil {
		return nil, fmt.Errorf("not a valid image archive: %w", err)
	}
	for _, src := range sources {
		if _, err := st.add(ctx, src); err != nil {
			return nil, fmt.Errorf("image %s: %w", src.names[0], err)
		}
		names = append(names, src.names[0])
	}
	if err := st.commit(); err != nil {
		return nil, err
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// spool copies an archive's files into dir, since its index may come last. The copies get
// names of our own, so that the archive's never reach the file system.
func spool(r io.Reader, dir string) (archiveFiles, error) {
	plain, err := compression.DecompressStream(r)
	if err != nil {
		return nil, err
	}
	defer func() { _ = plain.Close() }()
	files, links := archiveFiles{}, map[string]string{}
	for entries := tar.NewReader(plain); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		name := path.Clean(entry.Name)
		switch entry.Typeflag {
		case tar.TypeSymlink: // `docker save` stores a repeated layer so.
			links[name] = path.Join(path.Dir(name), entry.Linkname)
		case tar.TypeLink:
			links[name] = path.Clean(entry.Linkname)
		case tar.TypeReg:
			files[name] = archiveFile{path: filepath.Join(dir, fileName(name)), size: entry.Size}
			if err := save(entries, name, files[name].path); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	for name, target := range links {
		if file, ok := files[target]; ok {
			files[name] = file
		}
	}
	// A compressed stream's checksum comes at its very end.
	_, err = io.Copy(io.Discard, plain)
	return files, err
}

// save copies one file of an archive, and checks it if its name is a digest.
func save(r io.Reader, name, to string) (err error) {
	file, err := os.Create(to)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	write := func(r io.Reader) error {
		_, err := io.Copy(file, r)
		return err
	}
	if digest, ok := digestInName(name); ok {
		return verify(r, digest, write)
	}
	return write(r)
}

// digestInName understands "blobs/sha256/HEX", "sha256:HEX" and "HEX.json".
func digestInName(name string) (v1.Hash, bool) {
	if hex, ok := strings.CutSuffix(name, ".json"); ok {
		name = "sha256:" + hex
	}
	digest, err := v1.NewHash(strings.Replace(strings.TrimPrefix(name, "blobs/"), "/", ":", 1))
	return digest, err == nil
}
