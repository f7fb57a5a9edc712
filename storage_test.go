package proa_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/testetcd"
)

func started(t *testing.T, options proa.Options) *kubernetes.Clientset {
	cluster := must(proa.Start(t.Context(), options))
	t.Cleanup(func() { _ = cluster.Close() })
	return kubernetes.NewForConfigOrDie(cluster.RESTConfig())
}

// A leader that has missed changes takes them in by the order of their keys, so dependents come before this owner.
func TestALeaderThatCatchesUpCollectsNothingThatHasAnOwner(t *testing.T) {
	lone, dir, ctx := testetcd.Start(t), t.TempDir(), t.Context()
	link := lone.NewLink(t)
	leader := started(t, proa.Options{DataDir: dir, SimNodes: 1, StorageFlags: testetcd.Flags(lone.Options(link.URL))})
	token := "--token=" + must(must(datadir.Open(dir)).Keys()).ServerToken()
	other := started(t, proa.Options{DataDir: t.TempDir(), SimNodes: 1, StorageFlags: append(testetcd.Flags(lone.Options(lone.URL)), token)}).CoreV1()

	link.SetCut(true)
	owner := must(other.Secrets("default").Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{}))
	dependent := func(name string, of *corev1.Secret) {
		must(other.ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"owned": ""}, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: of.Name, UID: of.UID}},
		}}, metav1.CreateOptions{}))
	}
	const dependents = 400
	for i := range dependents {
		dependent(fmt.Sprint("kept-", i), owner)
	}
	must(0, lone.Forget(ctx))
	link.SetCut(false)
	must(leader.CoreV1().Secrets("default").Get(ctx, "owner", metav1.GetOptions{}))

	// Once this one has gone, the collector has been through all before it.
	dependent("orphan", &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "none", UID: "none"}})
	for began := time.Now(); other.RESTClient().Get().Namespace("default").Resource("configmaps").Name("orphan").Do(ctx).Error() == nil; {
		if time.Since(began) > time.Minute {
			t.Fatal("nothing is collected")
		}
	}
	if left := len(must(other.ConfigMaps("default").List(ctx, metav1.ListOptions{LabelSelector: "owned"})).Items); left != dependents {
		t.Errorf("%d of %d are left", left, dependents)
	}
}

func TestWhatCouldNotBeReadBackIsNotStored(t *testing.T) {
	api := started(t, proa.Options{}).RESTClient()
	post := func(path, body string) (code int) {
		api.Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body([]byte(body)).Do(t.Context()).StatusCode(&code)
		return code
	}
	if code := post("/apis/rbac.authorization.k8s.io/v1/clusterroles", `{"metadata":{"name":"`+strings.Repeat("n", 33<<10)+`"}}`); code != http.StatusRequestEntityTooLarge {
		t.Errorf("a name longer than a key can be got %d", code)
	}
	post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `{"metadata":{"name":"ws.x.io"},"spec":{"group":"x.io","scope":"Cluster","names":{"plural":"ws","kind":"W"},
		"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}}`)
	code := http.StatusNotFound
	for began := time.Now(); code == http.StatusNotFound && time.Since(began) < time.Minute; {
		code = post("/apis/x.io/v1/ws", `{"apiVersion":"x.io/v1","kind":"W","metadata":{"name":"w","managedFields":[
			{"manager":"m","operation":"Update","apiVersion":"x.io/v1","time":"9999-12-31T23:59:59-10:00","fieldsType":"FieldsV1","fieldsV1":{"f:unset":{}}}]},"spec":{}}`)
	}
	if code != http.StatusBadRequest {
		t.Errorf("a time in the year 10000 got %d", code)
	}
}
