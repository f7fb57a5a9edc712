package volume

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// currentLink is upstream's name, which programs that reload their configuration watch for.
const currentLink = "..data"

// publish makes dir hold exactly files, and changes them all in one step: each top-level
// name is a link through currentLink, which points to a directory that never changes. If dir
// has the setgid bit, everything in it gets its group.
func publish(dir string, files map[string]File, grouped bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()

	names := slices.Sorted(maps.Keys(files))
	digest := sha256.New()
	for _, name := range names {
		_, _ = fmt.Fprintf(digest, "%q %o %d %s", name, files[name].Mode, len(files[name].Data), files[name].Data) // a hash takes everything
	}
	version := fmt.Sprintf("..%.8x", digest.Sum(nil))
	if current, _ := root.Readlink(currentLink); current != version || !intact(root, version, names, files) {
		dirMode := fs.FileMode(0o755)
		if grouped {
			dirMode |= fs.ModeSetgid
		}
		if err := writeVersion(root, version, names, files, dirMode); err != nil {
			return errors.Join(err, root.RemoveAll(version))
		}
	}

	wanted := map[string]bool{currentLink: true, version: true}
	for _, name := range names {
		top, _, _ := strings.Cut(name, "/")
		wanted[top] = true
		if err := root.Symlink(path.Join(currentLink, top), top); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	entries, err := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		// What else is here, the runtime made to mount something on.
		if ours := entry.Type() == fs.ModeSymlink || strings.HasPrefix(entry.Name(), ".."); ours && !wanted[entry.Name()] {
			err = errors.Join(err, root.RemoveAll(entry.Name()))
		}
	}
	return err
}

// intact tells whether a version survived: files are not synced, so a power cut can empty them.
func intact(root *os.Root, version string, names []string, files map[string]File) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		info, err := root.Stat(path.Join(version, name))
		return err != nil || info.Size() != int64(len(files[name].Data))
	})
}

func writeVersion(root *os.Root, version string, names []string, files map[string]File, dirMode fs.FileMode) error {
	const nextLink = currentLink + "_tmp"
	// Modes are set apart from creation, which the umask would narrow.
	if err := errors.Join(root.RemoveAll(version), root.RemoveAll(nextLink), root.Mkdir(version, 0o755), root.Chmod(version, dirMode)); err != nil {
		return err
	}
	for _, name := range names {
		file := path.Join(version, name)
		err := root.MkdirAll(path.Dir(file), 0o755)
		for parent := path.Dir(file); err == nil && parent != version && parent != "."; parent = path.Dir(parent) {
			err = root.Chmod(parent, dirMode)
		}
		if err := errors.Join(err, root.WriteFile(file, files[name].Data, 0o600), root.Chmod(file, files[name].Mode)); err != nil {
			return err
		}
		if user := files[name].User; user != 0 {
			if err := root.Chown(file, user, -1); err != nil {
				return err
			}
		}
	}
	if err := root.Symlink(version, nextLink); err != nil {
		return err
	}
	return root.Rename(nextLink, currentLink)
}
