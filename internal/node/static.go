package node

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

// staticInterval is how often the files are read even if nothing announces a change.
const staticInterval = 20 * time.Second

// staticState pairs the Pods from the node's own files with their mirrors in the API.
type staticState struct {
	pods    map[object.Key]*podState
	mirrors map[object.Key]*corev1.Pod
}

func isMirror(pod *corev1.Pod) bool {
	_, is := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return is
}

// readStatics is part of an effect.
func (a *agent) readStatics() ([]*corev1.Pod, error) {
	if a.Static == nil {
		return nil, nil
	}
	return a.Static.Read(func() { a.env.Post(func() { a.chores.Add(readingStatics) }) })
}

func (a *agent) decideStatics() loop.Plan {
	if a.Static == nil || !a.adopted {
		return loop.Plan{}
	}
	var pods []*corev1.Pod
	return loop.Plan{WakeAt: a.env.Now().Add(staticInterval), Routine: true}.Then(loop.Effect(func(context.Context) (err error) {
		pods, err = a.readStatics()
		return err
	}).Done(func(result client.Result) {
		if result.Err == nil {
			a.staticsChanged(pods)
		}
	}))
}

func (a *agent) staticsChanged(pods []*corev1.Pod) {
	for _, state := range a.podsWhere(func(s *podState) bool { return s.static && !s.gone }) {
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == state.uid }) {
			delete(a.statics.pods, object.KeyOf(state.pod))
			a.mirrors.Add(object.KeyOf(state.pod))
			a.podChanged(state.pod, nil)
		}
	}
	for _, pod := range pods {
		key := object.KeyOf(pod)
		// It waits for the Pod that it replaces, which may hold its ports and files, to have gone.
		if len(a.podsWhere(func(s *podState) bool { return s.static && object.KeyOf(s.pod) == key })) > 0 {
			continue
		}
		// One that the node ended or refused gets a new chance with each start.
		if mirror := a.statics.mirrors[key]; mirror != nil && runtime.PodID(mirror) == pod.UID && mirror.Status.Reason == "" {
			pod = object.Shallow(pod)
			pod.Status = mirror.Status
		}
		if a.statics.pods == nil {
			a.statics.pods = map[object.Key]*podState{}
		}
		state := a.stateOf(pod.UID)
		state.static, a.statics.pods[key] = true, state
		a.podChanged(nil, pod)
		a.mirrors.Add(key)
	}
}

func (a *agent) mirrorChanged(key object.Key, mirror *corev1.Pod) {
	if a.statics.mirrors == nil {
		a.statics.mirrors = map[object.Key]*corev1.Pod{}
	}
	if a.statics.mirrors[key] = mirror; mirror == nil {
		delete(a.statics.mirrors, key)
	}
	a.mirrors.Add(key)
}

// decideMirror keeps the API's picture of a static Pod true. Nothing done to it reaches the Pod.
func (a *agent) decideMirror(key object.Key) loop.Plan {
	if !a.adopted {
		return loop.Plan{WakeAt: a.env.Now().Add(time.Second)}
	}
	state, mirror := a.statics.pods[key], a.statics.mirrors[key]
	switch {
	case mirror != nil && (state == nil || runtime.PodID(mirror) != state.uid || mirror.DeletionTimestamp != nil):
		return loop.Do(loop.Write(client.DeleteWith(mirror, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})))
	case state == nil:
		return loop.Plan{}
	case mirror == nil:
		node := client.Get[*corev1.Node](a.env, object.Key{Name: a.Name})
		if node == nil {
			return loop.Plan{WakeAt: a.env.Now().Add(time.Second)}
		}
		mirror = state.pod.DeepCopy()
		mirror.UID, mirror.Annotations[corev1.MirrorPodAnnotationKey] = "", string(state.uid)
		mirror.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
		return loop.Do(loop.Write(client.Create(mirror)))
	}
	reported := object.Shallow(mirror)
	reported.Status = state.pod.Status
	reported.Status.QOSClass, reported.Status.ObservedGeneration = mirror.Status.QOSClass, mirror.Status.ObservedGeneration
	if object.Equal(&reported.Status, &mirror.Status) {
		return loop.Plan{}
	}
	return loop.Do(loop.Write(client.UpdateStatus(reported)))
}
