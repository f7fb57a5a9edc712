package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store/etcd"
	"github.com/proa-project/proa/internal/testetcd"
)

// sibling starts one of several servers. They all have one authority, and each its own clock.
func sibling(t *testing.T, name string, authority *auth.Authority, options etcd.Options, disabled []string) *server {
	return startAs(t, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), uint64(name[0]), cluster.Config{
		Backend: onEtcd(t, options), Peer: &cluster.Peer{Name: name}, Authority: authority, Disable: disabled,
	})
}

// pass moves a server's clock, once it has seen all that the others did.
func (s *server) pass(d time.Duration) {
	must(0, s.cluster.API.Barrier(s.t.Context()))
	must(0, s.clock.Advance(d))
}

func TestServersShareOneHistory(t *testing.T) {
	t.Parallel()
	lone, options := borrowEtcd(t)
	authority, link := must(auth.NewAuthority()), lone.NewLink(t)
	a := sibling(t, "a", authority, options, cluster.Parts)
	options.Servers = []string{link.URL}
	b := sibling(t, "b", authority, options, cluster.Parts)

	from := a.revision()
	for i := range 20 {
		writer, reader := []*server{a, b}[i%2], []*server{b, a}[i%2]
		writer.add(fmt.Sprint("m", i), "x")
		reader.expect(200, "", "PATCH", fmt.Sprint(configMaps, "/m", i), `{"data":{"a":"b"}}`, "Content-Type", mergePatch)
		writer.expect(200, `"a":"b"`, "GET", fmt.Sprint(configMaps, "/m", i), "")
	}
	if onA, onB := next(a.watch(metav1.ListOptions{ResourceVersion: from}), 40), next(b.watch(metav1.ListOptions{ResourceVersion: from}), 40); onA != onB {
		t.Errorf("one server tells\n%s\nand the other\n%s", onA, onB)
	}

	// While b is cut off, what it has missed is compacted away.
	from = b.revision()
	stranded := b.watch(metav1.ListOptions{ResourceVersion: from})
	link.SetCut(true)
	a.expect(200, "", "DELETE", configMaps+"/m0", "")
	a.expect(200, "", "DELETE", configMaps+"/m1", "")
	a.add("m1", "anew")
	a.relabel("m2", "y")
	must(0, lone.Forget(t.Context()))
	link.SetCut(false)
	if event, open := <-stranded.ResultChan(); open {
		t.Errorf("a watch with a gap went on with %v", event)
	}
	if onA, onB := a.send("GET", configMaps, "").body, b.send("GET", configMaps, "").body; onA != onB {
		t.Errorf("one server lists\n%s\nand the other\n%s", onA, onB)
	}
	if event := <-b.watch(metav1.ListOptions{ResourceVersion: from}).ResultChan(); event.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Errorf("a watch across the gap began with %v", event)
	}
	if got := next(a.watch(metav1.ListOptions{ResourceVersion: from}), 4); strings.Count(got, "DELETED") != 2 {
		t.Errorf("the other server went on with %s", got)
	}
}

// covers: plane.leader-election
func TestAStandbyTakesOverOnlyWhenTheLeaseRunsOut(t *testing.T) {
	t.Parallel()
	_, options := borrowEtcd(t)
	authority := must(auth.NewAuthority())
	a := sibling(t, "a", authority, options, nil)
	a.addSimNodes(1)
	a.pass(0)
	b := sibling(t, "b", authority, options, nil)
	holders := func() (all string) {
		for _, name := range []string{"kube-controller-manager", "kube-scheduler"} {
			lease := must(b.CoordinationV1().Leases("kube-system").Get(t.Context(), name, metav1.GetOptions{}))
			all += fmt.Sprintf("%.1s/%d/%d ", *lease.Spec.HolderIdentity, *lease.Spec.LeaseDurationSeconds, *lease.Spec.LeaseTransitions)
		}
		return all
	}
	placed := func() int {
		return len(must(b.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=sim-1"})).Items)
	}
	expect := func(when, wantHolders string, wantPlaced int) {
		if t.Helper(); holders() != wantHolders || placed() != wantPlaced {
			t.Fatalf("%s: the Leases are %s, and %d Pods have a node", when, holders(), placed())
		}
	}
	labels := map[string]string{"app": "web"}
	must(b.AppsV1().Deployments("default").Create(t.Context(), &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}}},
	}}, metav1.CreateOptions{}))
	for range 4 {
		a.pass(10 * time.Second)
		b.pass(10 * time.Second)
	}
	expect("while the holder renews", "a/15/0 a/15/0 ", 1)
	b.expect(200, `leader_election_master_status{name="kube-scheduler"} 0`, "GET", "/metrics", "")
	term := &api.Term{Lease: object.Key{Namespace: "kube-system", Name: "kube-scheduler"}}
	term.Holder = *must(b.CoordinationV1().Leases("kube-system").Get(t.Context(), "kube-scheduler", metav1.GetOptions{})).Spec.HolderIdentity

	// From here on a's clock stands still, so it renews nothing, but it serves like b.
	a.pass(2 * time.Second)
	a.expect(200, "", "PATCH", "/apis/apps/v1/namespaces/default/deployments/web", `{"spec":{"replicas":2}}`, "Content-Type", mergePatch)
	b.pass(15*time.Second - time.Millisecond)
	expect("just before the Leases run out", "a/15/0 a/15/0 ", 1)
	b.pass(time.Millisecond)
	expect("when they have", "b/15/1 b/15/1 ", 2)

	late := api.Request{Verb: api.Create, Kind: kinds.ConfigMap, Key: object.Key{Namespace: "default"}, User: auth.Server, Term: term}
	late.Object = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "late"}}
	if err := a.cluster.API.Write(t.Context(), late)[0].Err; !apierrors.IsForbidden(err) {
		t.Errorf("a deposed leader wrote, and got %v", err)
	}
	a.pass(0)
	expect("when the old holder wakes", "b/15/1 b/15/1 ", 2)

	must(0, b.cluster.Close())
	a.pass(0)
	b = a
	expect("when the holder has stopped in good order", "a/15/2 a/15/2 ", 2)
}

func TestAFullEtcdIsGivenRoom(t *testing.T) {
	t.Parallel()
	lone := testetcd.Start(t, "--quota-backend-bytes=4000000", "--backend-batch-interval=1ms")
	s := sibling(t, "a", must(auth.NewAuthority()), lone.Options(lone.URL), cluster.Parts)
	store := func(name string, n int) reply {
		body := fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"a":"%d%s"}}`, name, n, strings.Repeat("x", 200_000))
		return s.send("PATCH", configMaps+"/"+name+"?fieldManager=test", body, "Content-Type", "application/apply-patch+yaml")
	}
	until := func(what string, try func(n int) bool) {
		for n, began := 0, time.Now(); !try(n); n++ {
			if time.Since(began) > time.Minute {
				t.Fatal("never saw", what)
			}
		}
	}
	full := func(r reply) bool {
		return r.code == http.StatusInternalServerError && strings.Contains(r.body, "database space exceeded")
	}
	until("its history fill it", func(n int) bool { return full(store("churn", n)) })
	until("it take writes again", func(n int) bool { return store("churn", -n).code == http.StatusOK })

	until("objects fill it", func(n int) bool { return full(store(fmt.Sprint("kept", n), n)) })
	s.expect(200, "kept1", "GET", configMaps+"/kept1", "")
	s.expect(200, "", "DELETE", configMaps, "")
	until("it take writes after deletions", func(n int) bool { return store("after", n).code < http.StatusMultipleChoices })
}
