package real

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// watcher follows the registers, going on at the next server whenever a watch ends. It lists
// again only if no server has the changes that it lacks.
type watcher struct {
	t    *testing.T
	done chan struct{}

	values map[string]string
	// seen has the value of each event, and spans the revisions through which it missed none.
	seen    map[int64]string
	spans   []span
	resumed int
}

type span struct{ after, through int64 }

func revisionOf(obj interface{ GetResourceVersion() string }) int64 {
	return must(strconv.ParseInt(obj.GetResourceVersion(), 10, 64))
}

func startWatcher(t *testing.T, servers []rest.Interface, first int) *watcher {
	w := &watcher{t: t, done: make(chan struct{}), seen: map[int64]string{}}
	go func() {
		defer close(w.done)
		for turn, expired := first, len(servers); w.values["last"] == "" && t.Context().Err() == nil; turn++ {
			// It does not stay with a server that hangs, nor with one that works.
			ctx, cancel := context.WithTimeout(t.Context(), patience/30)
			all := servers[turn%len(servers)].Get().MaxRetries(0).Namespace("default").Resource("configmaps").Param("labelSelector", registerLabel)
			var err error
			if expired < len(servers) {
				err = w.follow(ctx, all)
			} else if err = w.list(ctx, all); err == nil {
				expired = 0
			}
			if cancel(); apierrors.IsResourceExpired(err) {
				expired++
			} else if err != nil {
				<-time.After(20 * time.Millisecond)
			} else {
				expired = 0
			}
		}
	}()
	t.Cleanup(func() { <-w.done })
	return w
}

func (w *watcher) list(ctx context.Context, all *rest.Request) error {
	var list corev1.ConfigMapList
	if err := all.Do(ctx).Into(&list); err != nil {
		return err
	}
	if len(w.spans) > 0 && revisionOf(&list) < w.spans[len(w.spans)-1].through {
		w.t.Errorf("watch order: a list went back to revision %s", list.ResourceVersion)
	}
	w.values, w.spans = map[string]string{}, append(w.spans, span{revisionOf(&list), revisionOf(&list)})
	for _, register := range list.Items {
		w.values[register.Name] = register.Data["value"]
	}
	return nil
}

func (w *watcher) follow(ctx context.Context, all *rest.Request) error {
	reached := &w.spans[len(w.spans)-1].through
	events, err := all.Param("watch", "true").Param("resourceVersion", strconv.FormatInt(*reached, 10)).Watch(ctx)
	if err != nil {
		return err
	}
	defer events.Stop()
	from := *reached
	for event := range events.ResultChan() {
		register, is := event.Object.(*corev1.ConfigMap)
		if !is {
			err = apierrors.FromObject(event.Object)
			break
		}
		before, after := register.Data["replaced"], register.Data["value"]
		if event.Type == watch.Deleted {
			before, after = after, ""
		}
		if revisionOf(register) <= *reached {
			w.t.Errorf("watch order: revision %s came after %d", register.ResourceVersion, *reached)
		}
		if w.values[register.Name] != before {
			w.t.Errorf("watch gap: %s was %q, and then %s from %q to %q", register.Name, w.values[register.Name], event.Type, before, after)
		}
		*reached, w.values[register.Name], w.seen[revisionOf(register)] = revisionOf(register), after, after
		if register.Name == "last" {
			break
		}
	}
	if *reached > from {
		w.resumed++
	}
	return err
}

// finish waits for the last write, and checks that it was told of every other.
func (w *watcher) finish(acknowledged map[int64]string) {
	select {
	case <-w.done:
	case <-time.After(patience):
		w.t.Fatal("a watch never came to the last write")
	}
	for revision, value := range acknowledged {
		if slices.ContainsFunc(w.spans, func(s span) bool { return s.after < revision && revision <= s.through }) && w.seen[revision] != value {
			w.t.Errorf("watch gap: revision %d wrote %q, and a watch saw %q", revision, value, w.seen[revision])
		}
	}
}
