package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/proa-project/proa/internal/object"
)

// watchSeconds is how long the server is asked to keep a watch. Rights are judged anew with each.
const watchSeconds = "300"

// Watch reports the changes after a resourceVersion until the server ends the watch, and returns
// the version to go on from. After an error the caller must list again.
func (c *Cluster) Watch(ctx context.Context, t Type, namespace, version string, changed func(obj object.Object, gone bool)) (string, error) {
	r := t.Read(object.Key{Namespace: namespace})
	r.Accept = t.Read(object.Key{Name: "any"}).Accept // a watch carries single objects
	r.Query = url.Values{"watch": {"true"}, "resourceVersion": {version}, "allowWatchBookmarks": {"true"}, "timeoutSeconds": {watchSeconds}}
	answer, err := c.Open(ctx, r)
	if err != nil {
		return "", err
	}
	defer func() { _ = answer.Close() }()
	for decoder := json.NewDecoder(answer); ; {
		var event struct {
			Type   watch.EventType
			Object json.RawMessage
		}
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return version, nil
		} else if err != nil {
			return "", err
		}
		if event.Type == watch.Error {
			refusal := &apierrors.StatusError{}
			if err := json.Unmarshal(event.Object, &refusal.ErrStatus); err != nil {
				return "", err
			}
			return "", refusal
		}
		obj, err := t.Decode(event.Object)
		if err != nil {
			return "", err
		}
		if version = obj.GetResourceVersion(); event.Type != watch.Bookmark {
			changed(obj, event.Type == watch.Deleted)
		}
	}
}

// FollowLog returns the last lines of a container and all that follow, or the last of its run before.
func (c *Cluster) FollowLog(ctx context.Context, pod object.Key, container string, previous bool, lines int) (io.ReadCloser, error) {
	pods := Type{Resource: corev1.Resource("pods"), Version: "v1", Namespaced: true}
	if nameable(pods, pod) != nil || pod.Namespace == "" || pod.Name == "" {
		return nil, apierrors.NewNotFound(pods.Resource, pod.Name)
	}
	return c.Open(ctx, Request{
		Path: pods.Path(pod) + "/log", Accept: "*/*",
		Query: url.Values{"container": {container}, "previous": {strconv.FormatBool(previous)}, "follow": {strconv.FormatBool(!previous)}, "tailLines": {strconv.Itoa(lines)}},
	})
}

// Select decodes the objects of a namespace, or of all, that a label selector picks.
func (c *Cluster) Select(ctx context.Context, t Type, namespace, selector string, into any) error {
	key := object.Key{Namespace: namespace}
	if err := nameable(t, key); err != nil {
		return err
	}
	r := t.Read(key)
	r.Query.Set("labelSelector", selector)
	return c.Do(ctx, r, into)
}
