package api

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const budgetsPath = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"

// evictablePod makes a running Pod with the label app=web.
func (s *server) evictablePod(name, ready string) {
	s.t.Helper()
	s.post(201, "", coreDefault+"pods", "{metadata: {name: "+name+", labels: {app: web}}, spec: {nodeName: a, containers: [{name: c, image: i}]}}")
	s.expect(200, "", "PATCH", coreDefault+"pods/"+name+"/status",
		`{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "`+ready+`"}]}}`, "Content-Type", mergePatch)
}

func (s *server) budgetStatus(healthy, desired int) {
	s.t.Helper()
	s.expect(200, "", "PATCH", budgetsPath+"/web/status", fmt.Sprintf(
		`{"status": {"observedGeneration": 1, "currentHealthy": %d, "desiredHealthy": %d, "disruptionsAllowed": %d}}`, healthy, desired, max(0, healthy-desired),
	), "Content-Type", mergePatch)
}

func (s *server) evictPod(code int, text, name, more string) reply {
	s.t.Helper()
	return s.expect(code, text, "POST", coreDefault+"pods/"+name+"/eviction", `{"metadata": {"name": "`+name+`"}`+more+`}`)
}

// covers: disrupt.eviction-api
func TestEviction(t *testing.T) {
	s := start(t)
	for _, name := range []string{"free", "a", "b"} {
		s.evictablePod(name, "True")
	}
	s.evictablePod("sick", "False")
	s.evictPod(200, "Success", "free", `, "apiVersion": "policy/v1beta1", "kind": "Eviction"`)
	s.expect(200, `"deletionGracePeriodSeconds":30`, "GET", coreDefault+"pods/free", "")
	s.expect(200, "EvictionByEvictionAPI", "GET", coreDefault+"pods/free", "")

	s.post(201, "", budgetsPath, "{metadata: {name: web}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}")
	if r := s.evictPod(429, "is still being processed", "a", ""); r.header.Get("Retry-After") != "10" {
		t.Errorf("headers: %v", r.header)
	}
	s.budgetStatus(2, 1)

	before := s.revision()
	s.evictPod(404, `pods \"none\" not found`, "none", "")
	s.evictPod(409, "the UID in the precondition", "a", `, "deleteOptions": {"preconditions": {"uid": "x"}}`)
	s.evictPod(422, "propagationPolicy", "a", `, "deleteOptions": {"propagationPolicy": "x"}`)
	s.evictPod(400, "API version", "a", `, "apiVersion": "v1"`)
	s.evictPod(200, "Success", "a", `, "deleteOptions": {"dryRun": ["All"]}`)
	s.expect(200, "Success", "POST", coreDefault+"pods/a/eviction?dryRun=All", `{"metadata": {"name": "a"}}`)
	s.expect(400, "name in URL does not match", "POST", coreDefault+"pods/a/eviction", `{"metadata": {"name": "b"}}`)
	if s.revision() != before {
		t.Error("a refusal or a dry run changed something")
	}

	s.evictPod(200, "Success", "a", `, "deleteOptions": {"gracePeriodSeconds": 7}`)
	s.expect(200, `"deletionGracePeriodSeconds":7`, "GET", coreDefault+"pods/a", "")
	s.expect(200, `"disruptedPods":{"a":"2030-01-01T00:00:00Z"},"disruptionsAllowed":0`, "GET", budgetsPath+"/web", "")
	s.evictPod(200, "Success", "a", "")
	s.budgetStatus(1, 2)
	s.evictPod(429, "The disruption budget web needs 2 healthy pods and has 1 currently", "b", "")
	s.evictPod(429, "", "sick", "")
	s.budgetStatus(1, 1)
	s.evictPod(200, "Success", "sick", "")

	s.post(201, "", budgetsPath, "{metadata: {name: all}, spec: {minAvailable: 1, selector: {}}}")
	s.evictPod(500, "more than one PodDisruptionBudget", "b", "")
	s.expect(200, `"name":"pods/eviction","singularName":"","namespaced":true,"group":"policy","version":"v1","kind":"Eviction"`, "GET", "/api/v1", "")
}

func TestEvictionIsAdmitted(t *testing.T) {
	s := start(t)
	s.evictablePod("a", "True")
	s.enforce("{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}",
		`validations: [{expression: "object.kind != 'Eviction'", message: stay}]`, "")
	s.evictPod(422, "stay", "a", "")
}

func TestConcurrentEvictionsKeepToTheBudget(t *testing.T) {
	const pods, allowed = 24, 7
	s := start(t)
	for i := range pods {
		s.evictablePod(fmt.Sprint("p", i), "True")
	}
	s.post(201, "", budgetsPath, "{metadata: {name: web}, spec: {maxUnavailable: 7, selector: {}}}")
	s.budgetStatus(pods, pods-allowed)
	var (
		all     sync.WaitGroup
		granted atomic.Int32
	)
	for i := range 2 * pods {
		all.Go(func() {
			err := s.PolicyV1().Evictions("default").Evict(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("p", i/2)}})
			if err == nil {
				granted.Add(1)
			} else if !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
				t.Error(err)
			}
		})
	}
	all.Wait()
	deleted := 0
	for _, pod := range must(s.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})).Items {
		if pod.DeletionTimestamp != nil {
			deleted++
		}
	}
	// Each Pod was asked for twice, and is paid for once.
	if deleted != allowed || granted.Load() != 2*allowed {
		t.Errorf("%d Pods were deleted by %d evictions", deleted, granted.Load())
	}
}
