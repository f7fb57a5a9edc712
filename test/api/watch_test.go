package api

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/proa-project/proa/internal/kinds"
)

func (s *server) add(name, set string) {
	s.t.Helper()
	s.expect(201, "", "POST", configMaps, fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"set": %q}}}`, name, set))
}

func (s *server) relabel(name, set string) {
	s.t.Helper()
	s.expect(200, "", "PATCH", configMaps+"/"+name, fmt.Sprintf(`{"metadata": {"labels": {"set": %q}}}`, set), "Content-Type", mergePatch)
}

func (s *server) watch(options metav1.ListOptions) watch.Interface {
	w := must(s.CoreV1().ConfigMaps("default").Watch(s.t.Context(), options))
	s.t.Cleanup(w.Stop)
	return w
}

func next(w watch.Interface, n int) string {
	var events []string
	for range n {
		event := <-w.ResultChan()
		m := event.Object.(*corev1.ConfigMap)
		events = append(events, fmt.Sprint(event.Type, ":", m.Name, "@", m.ResourceVersion))
	}
	return strings.Join(events, " ")
}

func TestAWatchGivesEveryChangeInOrderLiveOrReplayed(t *testing.T) {
	s := start(t)
	s.add("a", "in")
	base := must(strconv.Atoi(s.revision()))
	options := metav1.ListOptions{ResourceVersion: s.revision(), LabelSelector: "set=in"}
	watches := []watch.Interface{s.watch(options), s.watch(options)}
	s.add("b", "out")
	s.relabel("b", "in")
	s.expect(200, "", "PATCH", configMaps+"/b", `{"data": {"k": "v"}}`, "Content-Type", mergePatch)
	s.relabel("b", "in")
	s.relabel("a", "out")
	s.expect(200, "", "DELETE", configMaps+"/b", "")
	for _, w := range append(watches, s.watch(options)) {
		if got, want := next(w, 4), fmt.Sprintf("ADDED:b@%d MODIFIED:b@%d DELETED:a@%d DELETED:b@%d", base+2, base+3, base+4, base+5); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	streamed := s.watch(metav1.ListOptions{SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: "NotOlderThan"})
	if got, want := next(streamed, 2), fmt.Sprintf("ADDED:a@%d BOOKMARK:@%d", base+4, base+5); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPagesComeFromOneRevisionUntilItIsGone(t *testing.T) {
	s := start(t)
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		s.add(name, "in")
	}
	list := func(token string) (*corev1.ConfigMapList, error) {
		return s.CoreV1().ConfigMaps("default").List(t.Context(), metav1.ListOptions{Limit: 2, Continue: token})
	}
	first := must(list(""))
	s.expect(200, "", "DELETE", configMaps+"/c", "")
	s.add("bb", "in")
	second := must(list(first.Continue))
	if got := fmt.Sprint(*first.RemainingItemCount, second.Items[0].Name, second.Items[1].Name, *second.RemainingItemCount); got != "3cd1" {
		t.Errorf("got %s", got)
	}

	if err := s.clock.Advance(6 * time.Minute); err != nil {
		t.Fatal(err)
	}
	s.add("z", "in")
	if _, err := list(second.Continue); !apierrors.IsResourceExpired(err) {
		t.Errorf("an old token gave %v", err)
	}
	event := <-s.watch(metav1.ListOptions{ResourceVersion: first.ResourceVersion}).ResultChan()
	if status, _ := event.Object.(*metav1.Status); event.Type != watch.Error || status.Code != 410 {
		t.Errorf("an old watch gave %v", event)
	}
}

// covers: plane.list-watch
func TestAClientThatFallsBehindListsAgain(t *testing.T) {
	s := start(t)
	listed := metav1.ListOptions{ResourceVersion: s.revision()}
	s.add("a", "in")
	s.relabel("a", "out")
	s.expect(200, "", "DELETE", configMaps+"/a", "")
	age := func(by time.Duration, name string) watch.Interface {
		if err := s.clock.Advance(by); err != nil {
			t.Fatal(err)
		}
		s.add(name, "in")
		return s.watch(listed)
	}
	recent := age(4*time.Minute, "b")
	for _, want := range []string{"ADDED:a@", "MODIFIED:a@", "DELETED:a@", "ADDED:b@"} {
		if got := next(recent, 1); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if event := <-age(2*time.Minute, "c").ResultChan(); !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Errorf("an old watch gave %v", event)
	}
	factory := informers.NewSharedInformerFactory(s, 0)
	cached := factory.Core().V1().ConfigMaps().Lister()
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())
	must(cached.ConfigMaps("default").Get("c"))
}

func TestAnInformerFollows(t *testing.T) {
	s := start(t)
	s.add("before", "in")
	factory := informers.NewSharedInformerFactory(s, 0)
	added := make(chan string)
	must(factory.Core().V1().ConfigMaps().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { added <- obj.(*corev1.ConfigMap).Name },
	}))
	factory.Start(t.Context().Done())
	got := []string{<-added}
	s.add("after", "in")
	if got = append(got, <-added); !slices.Equal(got, []string{"before", "after"}) {
		t.Errorf("got %v", got)
	}
}

func TestASlowWatcherIsDroppedAndHoldsNobodyUp(t *testing.T) {
	s := start(t)
	s.add("big", "in")
	watcher := must(s.cluster.API.Watch(t.Context(), kinds.ConfigMap, "", metav1.ListOptions{}))
	defer watcher.Stop()
	big := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "big"}}
	for i := range 140 {
		big.Data = map[string]string{"k": strings.Repeat("x", 1e6+i)}
		must(s.CoreV1().ConfigMaps("default").Update(t.Context(), big, metav1.UpdateOptions{}))
	}
	if _, err := watcher.Take(t.Context(), false); err == nil {
		t.Error("a watcher 140 MB behind was kept")
	}
}
