// Package static reads the Pods that a node runs from files of its own.
package static

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fsnotify/fsnotify"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/auth/nodeauth"
	"github.com/proa-project/proa/internal/configfile"
	"github.com/proa-project/proa/internal/kinds/podspec"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

const largestFile = 10 << 20

// Source is a directory of manifests, or one manifest. One caller at a time may use it.
type Source struct {
	Path, Node string
	Log        *slog.Logger
	// Gaps returns what the API would warn of.
	Gaps func(object.Object) []string

	watcher *fsnotify.Watcher
	// last holds each file's latest good Pod, which a bad edit must not stop, and its latest fault.
	last map[string]reading
}

type reading struct {
	pod   *corev1.Pod
	fault string
}

// Read returns the Pods in the order of their files. Once they may have changed, changed is called.
func (s *Source) Read(changed func()) ([]*corev1.Pod, error) {
	s.watch(changed)
	paths := []string{s.Path}
	switch info, err := os.Stat(s.Path); {
	case errors.Is(err, fs.ErrNotExist):
		paths = nil
	case err != nil:
		return nil, err
	case info.IsDir():
		entries, err := os.ReadDir(s.Path)
		if err != nil {
			return nil, err
		}
		paths = nil
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") && !entry.IsDir() {
				paths = append(paths, filepath.Join(s.Path, entry.Name()))
			}
		}
	}

	var pods []*corev1.Pod
	now := map[string]reading{}
	for _, path := range paths {
		pod, err := s.read(path)
		if err != nil {
			pod = s.last[path].pod
		} else if before := s.last[path].pod; before == nil || before.UID != pod.UID {
			for _, warning := range s.Gaps(pod) {
				s.Log.Warn(warning, "file", path)
			}
		}
		if pod != nil && slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return p.Name == pod.Name && p.Namespace == pod.Namespace }) {
			pod, err = nil, errors.New("an earlier file has a Pod of the same name")
		}
		if now[path] = (reading{pod, fmt.Sprint(err)}); err != nil && now[path].fault != s.last[path].fault {
			s.Log.Warn("a static Pod's file cannot be used", "file", path, "error", err)
		}
		if pod != nil {
			pods = append(pods, pod)
		}
	}
	s.last = now
	return pods, nil
}

// watch only makes changes show sooner, since the agent reads again from time to time. So it
// may fail, as it does until the path exists.
func (s *Source) watch(changed func()) {
	_ = s.Close()
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return
	}
	s.watcher, _ = watcher, watcher.Add(s.Path)
	go func() {
		var open bool
		select {
		case _, open = <-watcher.Events:
		case _, open = <-watcher.Errors: // The files are read again, whatever was lost.
		}
		if open {
			changed()
		}
	}()
}

// Close ends the watch.
func (s *Source) Close() error {
	if s.watcher == nil {
		return nil
	}
	return s.watcher.Close()
}

func (s *Source) read(path string) (*corev1.Pod, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > largestFile) {
		return nil, errors.New("it is not a plain file of at most 10 MiB")
	}
	var written corev1.Pod
	if err := configfile.Read(path, &written, "Pod", "v1"); err != nil {
		return nil, err
	}
	pod := &corev1.Pod{TypeMeta: written.TypeMeta, Spec: written.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: written.Name + "-" + s.Node, Namespace: cmp.Or(written.Namespace, metav1.NamespaceDefault),
		Labels: written.Labels, Annotations: written.Annotations,
	}}
	pod.Spec.NodeName = s.Node
	// The UID depends on what was written alone, so that a new default in a later Proa restarts nothing.
	content, err := pod.Marshal()
	if err != nil {
		return nil, err
	}
	pod.UID = runtime.StaticID(pod, content)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kubernetes.io/config.source", "file")
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kubernetes.io/config.hash", string(pod.UID))
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute})
	podspec.DefaultPod(&pod.Spec)
	podspec.PrepareNewPod(pod)
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: podspec.QOSClass(&pod.Spec)}

	faults := apivalidation.ValidateObjectMeta(&pod.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	if faults = append(faults, podspec.ValidatePod(pod)...); len(faults) > 0 {
		return nil, faults.ToAggregate()
	}
	if references := nodeauth.References(pod); len(references) > 0 {
		return nil, fmt.Errorf("static pods may not reference %s", references[0].Resource)
	}
	return pod, nil
}
