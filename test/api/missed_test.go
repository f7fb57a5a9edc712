package api

import (
	"net/http"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// covers: extend.missed-events
func TestAControllerMendsWhatItNeverHeardOf(t *testing.T) {
	s := startWhole(t)
	s.post(201, "", "/apis/apps/v1/namespaces/default/replicasets", `{metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: web}]}}}}`)
	s.letPass(0)
	pods := s.CoreV1().Pods("default")
	before := must(pods.List(t.Context(), metav1.ListOptions{}))

	s.clock.Stop("replicaset-controller")
	s.expect(200, "", http.MethodDelete, defaultPods+"/"+before.Items[0].Name, "")
	s.letPass(6 * time.Minute)
	s.expect(200, "", http.MethodDelete, defaultPods+"/"+before.Items[1].Name, "")

	// No watch can tell of the first deletion any more.
	resumed := must(pods.Watch(t.Context(), metav1.ListOptions{ResourceVersion: before.ResourceVersion}))
	defer resumed.Stop()
	if event := <-resumed.ResultChan(); !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Fatalf("the watch gave %v", event)
	}
	if left := must(pods.List(t.Context(), metav1.ListOptions{})).Items; len(left) != 0 {
		t.Fatalf("%d Pods were made with no controller", len(left))
	}
	s.clock.Resume("replicaset-controller")
	s.letPass(0)
	if now := must(pods.List(t.Context(), metav1.ListOptions{})).Items; len(now) != 2 {
		t.Errorf("the controller came back to %d Pods", len(now))
	}
}
