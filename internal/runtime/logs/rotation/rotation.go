// Package rotation sets full log files aside. It is apart from package logs because the
// supervisor may import next to nothing.
package rotation

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const stampLayout = "20060102-150405"

// Earlier returns the files that the log at path was set aside as, oldest first.
func Earlier(path string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		if stamp, ours := strings.CutPrefix(entry.Name(), filepath.Base(path)+"."); ours && len(stamp) == len(stampLayout) {
			files = append(files, path+"."+stamp)
		}
	}
	return files, nil
}

// Rotate renames the log at path to PATH.TIME, and returns that name. It deletes the oldest
// files, so that there are at most maxFiles, though never fewer than two, once the log's
// writer has made it anew.
func Rotate(path string, maxFiles int, now time.Time) (renamed string, err error) {
	earlier, err := Earlier(path)
	if err != nil {
		return "", err
	}
	// Names must keep their order, however fast the log fills and wherever the clock is set.
	now = now.UTC()
	if len(earlier) > 0 {
		last, err := time.Parse(stampLayout, strings.TrimPrefix(earlier[len(earlier)-1], path+"."))
		if next := last.Add(time.Second); err == nil && next.After(now) {
			now = next
		}
	}
	for ; len(earlier) > max(maxFiles-2, 0); earlier = earlier[1:] {
		if err := os.RemoveAll(earlier[0]); err != nil {
			return "", err
		}
	}
	renamed = path + "." + now.Format(stampLayout)
	return renamed, os.Rename(path, renamed)
}
