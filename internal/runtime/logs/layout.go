// Package logs reads containers' log files, and knows where they are kept.
//
// Each line has the CRI format: a time, the stream, F for a full line or P for part of one,
// and the text. The places are those in which log agents look:
//
//	/var/log/pods/NAMESPACE_POD_UID/CONTAINER/ATTEMPT.log
//	/var/log/containers/POD_NAMESPACE_CONTAINER-ID.log     a link to that
package logs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime/logs/rotation"
)

const (
	extension     = ".log"
	maxNameLength = 255
)

// Pod is the place of one Pod's logs.
type Pod struct {
	// Root is the node's Settings.LogDir.
	Root            string
	Namespace, Name string
	UID             types.UID
}

// LinkDir returns the directory of the links to the logs under root.
func LinkDir(root string) string {
	return filepath.Join(filepath.Dir(filepath.Clean(root)), "containers")
}

// Dir holds all the Pod's logs.
func (p Pod) Dir() string {
	return filepath.Join(p.Root, shorten(p.Namespace+"_"+p.Name, "_"+string(p.UID)))
}

// File returns the path of a run's log, relative to a Pod's Dir.
func File(container string, attempt int32) string {
	return filepath.Join(container, strconv.Itoa(int(attempt))+extension)
}

// Path returns the newest file of a run's log.
func (p Pod) Path(container string, attempt int32) string {
	return filepath.Join(p.Dir(), File(container, attempt))
}

func (p Pod) linkPath(container, id string) string {
	return filepath.Join(LinkDir(p.Root), shorten(p.Name+"_"+p.Namespace+"_"+container, "-"+id+extension))
}

// shorten keeps a file's name legal, and keeps the end, which makes it unique.
func shorten(start, end string) string {
	return start[:max(min(len(start), maxNameLength-len(end)), 0)] + end
}

// Prepare makes the directory of a container's logs.
func (p Pod) Prepare(container string) error {
	return os.MkdirAll(filepath.Join(p.Dir(), container), 0o755)
}

// Link makes the link to a run's log. The ID is the container's, without a scheme.
func (p Pod) Link(container string, attempt int32, id string) error {
	if err := os.MkdirAll(LinkDir(p.Root), 0o755); err != nil {
		return err
	}
	if err := os.Symlink(p.Path(container, attempt), p.linkPath(container, id)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Unlink undoes Link.
func (p Pod) Unlink(container, id string) error { return os.RemoveAll(p.linkPath(container, id)) }

// Remove deletes a run's link and all the files of its log.
func (p Pod) Remove(container string, attempt int32, id string) error {
	path := p.Path(container, attempt)
	earlier, err := rotation.Earlier(path)
	for _, file := range append(earlier, path) {
		err = errors.Join(err, os.RemoveAll(file))
	}
	return errors.Join(err, p.Unlink(container, id))
}

// Sweep deletes all the logs and links of a Pod of which only the UID is known. It reads the
// names of all other Pods' too.
func Sweep(root string, pod types.UID) (err error) {
	suffix := "_" + string(pod)
	links, linksErr := os.ReadDir(LinkDir(root))
	for _, link := range links {
		path := filepath.Join(LinkDir(root), link.Name())
		if target, _ := os.Readlink(path); strings.HasSuffix(filepath.Dir(filepath.Dir(target)), suffix) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	dirs, dirsErr := os.ReadDir(root)
	for _, dir := range dirs {
		if strings.HasSuffix(dir.Name(), suffix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(root, dir.Name())))
		}
	}
	return errors.Join(err, unlessMissing(linksErr), unlessMissing(dirsErr))
}
