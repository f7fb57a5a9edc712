package remote

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
)

var inDefault = client.Scope{Namespace: "default"}

// TestContract holds both implementations to the interface's promises.
func TestContract(t *testing.T) {
	clients := map[string]func(*world) client.Client{
		"local":                  func(w *world) client.Client { return w.local },
		"remote":                 func(w *world) client.Client { return w.connect(nil) },
		"remote with no watches": func(w *world) client.Client { return w.connect(withoutWatches) },
	}
	promises := map[string]func(*world, client.Client){
		"writes are seen": writesAreSeen, "finalizers": finalizers, "bindings": bindings, "batches": batches,
		"barrier": barrier, "overlapping scopes": overlappingScopes, "objects can be shared": objectsCanBeShared,
	}
	for implementation, connect := range clients {
		for name, promise := range promises {
			t.Run(implementation+"/"+name, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				promise(w, connect(w))
			})
		}
	}
}

func writesAreSeen(w *world, c client.Client) {
	w.write(c, client.Create(configMap("early", "")))
	maps := listen[*corev1.ConfigMap](w, c, inDefault)
	maps.has("+early")

	created := w.write(c, client.Create(configMap("a", "1")))
	maps.has("+a")
	w.write(c, client.Update(created))
	maps.has("")
	w.write(c, client.Patch(created, types.MergePatchType, []byte(`{"data":{"value":"2"}}`)))
	maps.has("~a")
	read := client.Get[*corev1.ConfigMap](c, key("a"))
	if read.Data["value"] != "2" || read.Kind != "ConfigMap" || read.APIVersion != "v1" || read.ManagedFields[0].Manager != "tester" {
		w.Errorf("read %+v", read)
	}
	if last := w.write(c, client.Delete(created)); last.GetUID() != created.GetUID() {
		w.Errorf("the delete gave %+v", last)
	}
	maps.has("-a")
	if left := client.List[*corev1.ConfigMap](c, inDefault.Query()); len(left) != 1 || left[0].Kind != "ConfigMap" {
		w.Errorf("left %+v", left)
	}
	maps.cancel()
	w.write(c, client.Create(configMap("late", "")))
	maps.has("")
}

func finalizers(w *world, c client.Client) {
	maps := listen[*corev1.ConfigMap](w, c, inDefault)
	held := configMap("a", "")
	held.Finalizers = []string{"example.com/hold"}
	w.write(c, client.Delete(w.write(c, client.Create(held))))
	maps.has("+a ~a")
	w.write(c, client.Patch(held, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
	maps.has("-a")
}

func bindings(w *world, c client.Client) {
	here, there := listen[*corev1.Pod](w, c, client.Scope{Node: "here"}), listen[*corev1.Pod](w, c, client.Scope{Node: "there"})
	a := w.write(c, client.Create(pod("a", ""))).(*corev1.Pod)
	here.has("")
	if bound := w.write(c, client.Bind(a, "here")).(*corev1.Pod); bound.Spec.NodeName != "here" {
		w.Errorf("the binding gave %+v", bound)
	}
	here.has("+a")

	all := listen[*corev1.Pod](w, c, client.Scope{})
	w.write(c, client.Bind(w.write(c, client.Create(pod("b", ""))).(*corev1.Pod), "here"))
	w.write(c, client.Delete(a))
	w.write(c, client.DeleteWith(a, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	all.has("+a +b ~b ~a -a")
	here.has("+b ~a -a")
	there.has("")
}

func batches(w *world, c client.Client) {
	maps := listen[*corev1.ConfigMap](w, c, inDefault)
	w.write(c, client.Create(configMap("taken", "")))
	writes := []client.Write{client.Create(configMap("taken", "")), client.Create(configMap("Not A Name", ""))}
	for i := range 100 {
		generated := configMap("", fmt.Sprint(i))
		generated.GenerateName = fmt.Sprint("many-", i)
		writes = append(writes, client.Create(generated))
	}
	results := c.Write(w.Context(), writes...)
	if !apierrors.IsAlreadyExists(results[0].Err) || !apierrors.IsInvalid(results[1].Err) || slices.ContainsFunc(results, client.Result.Unknown) {
		w.Errorf("got %v", results)
	}
	for i, result := range results[2:] {
		if result.Err != nil || client.Get[*corev1.ConfigMap](c, object.KeyOf(result.Object)).Data["value"] != fmt.Sprint(i) {
			w.Fatalf("write %d: %+v", i, result)
		}
	}
	if heard := maps.sofar(); len(heard) != 101 {
		w.Errorf("heard %q", heard)
	}
}

func barrier(w *world, c client.Client) {
	maps, pods := listen[*corev1.ConfigMap](w, c, inDefault), listen[*corev1.Pod](w, c, client.Scope{Node: "here"})
	listen[*corev1.Secret](w, c, inDefault) // where nothing happens
	w.write(w.local, client.Create(configMap("a", "")))
	w.write(w.local, client.Create(pod("b", "here")))
	if err := c.Barrier(w.Context()); err != nil {
		w.Fatal(err)
	}
	maps.has("+a")
	pods.has("+b")
}

func overlappingScopes(w *world, c client.Client) {
	named := client.Scope{Namespace: "default", Name: "a"}
	wide, one, twin := listen[*corev1.ConfigMap](w, c, inDefault), listen[*corev1.ConfigMap](w, c, named), listen[*corev1.ConfigMap](w, c, named)
	w.write(c, client.Create(configMap("a", "")))
	w.write(c, client.Create(configMap("b", "")))
	wide.has("+a +b")
	wide.cancel()
	twin.cancel()
	if client.Get[*corev1.ConfigMap](c, key("a")) == nil {
		w.Error("the end of other subscriptions took away the object of this one")
	}
	w.write(c, client.Update(configMap("a", "2")))
	one.has("+a ~a")
	twin.has("+a")
}

// objectsCanBeShared is for the race detector: Quantity.String fills a cache.
func objectsCanBeShared(w *world, c client.Client) {
	listen[*corev1.Pod](w, c, inDefault)
	sized := pod("a", "")
	sized.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{
		EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse("1536Ei"))},
	}}}
	w.write(c, client.Create(sized))
	if sized.Kind != "" {
		w.Error("the write changed its object")
	}
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() { _ = client.Get[*corev1.Pod](c, key("a")).Spec.Volumes[0].EmptyDir.SizeLimit.String() })
	}
	readers.Wait()
}
