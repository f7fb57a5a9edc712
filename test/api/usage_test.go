package api

import (
	"fmt"
	"testing"
	"time"

	"github.com/proa-project/proa/internal/cluster"
)

const usageAPI = "/apis/metrics.k8s.io/v1beta1"

// covers: observe.metrics-server
func TestUsageIsMeasuredWhenAskedAndNotKept(t *testing.T) {
	s := startWhole(t)
	s.addSimNodes(1)
	s.letPass(0)
	const pods, measured = "/api/v1/namespaces/default/pods", usageAPI + "/namespaces/default/pods"
	s.expect(201, "", "POST", pods, `{"metadata": {"name": "web", "labels": {"app": "web"}, "annotations": {"sim.proa/cpu": "200m", "sim.proa/memory": "64Mi"}},
		"spec": {"containers": [{"name": "app", "image": "app", "resources": {"limits": {"cpu": "500m"}}}]}}`)
	use := func(cpu string) {
		s.expect(200, "", "PATCH", pods+"/web", fmt.Sprintf(`{"metadata": {"annotations": {"sim.proa/cpu": %q}}}`, cpu), "Content-Type", "application/merge-patch+json")
	}
	s.letPass(0)
	s.expect(404, `podmetrics.metrics.k8s.io \"default/web\" not found`, "GET", measured+"/web", "")
	s.expect(404, `pods \"none\" not found`, "GET", measured+"/none", "")

	s.letPass(10 * time.Second)
	before := s.revision()
	s.expect(200, `"window":"10s","containers":[{"name":"app","usage":{"cpu":"200m","memory":"64Mi"}}]`, "GET", measured+"/web", "")
	s.expect(200, `"usage":{"cpu":"200m","memory":"64Mi"}`, "GET", usageAPI+"/nodes/sim-1", "")
	s.expect(200, `"items":[]`, "GET", usageAPI+"/pods?labelSelector=app%3Ddb", "")
	s.expect(200, `["web","200m","64Mi","10s"]`, "GET", measured, "", "Accept", "application/json;as=Table;v=v1;g=meta.k8s.io")
	s.expect(200, "PodMetricsList", "GET", measured, "", "Accept", "application/vnd.kubernetes.protobuf")
	s.expect(405, "", "GET", measured+"?watch=1", "")
	s.expect(405, "", "DELETE", measured+"/web", "")
	if s.revision() != before || len(s.checkDiscoveryAgrees()["metrics.k8s.io/v1beta1"]) != 2 {
		t.Error("something was stored, or discovery lacks the kinds")
	}

	// An answer stands until the next is due, which is an average, and is held to the limit.
	s.letPass(10 * time.Second)
	use("3")
	s.expect(200, `"cpu":"200m"`, "GET", measured+"/web", "")
	s.letPass(5 * time.Second)
	s.expect(200, `"cpu":"300m"`, "GET", measured+"/web", "")
	// Of a time in which nobody asked, nothing is known.
	s.letPass(time.Hour)
	use("10m")
	s.letPass(0)
	s.expect(200, `"cpu":"10m"`, "GET", measured+"/web", "")

	jo := s.asUser("jo")
	jo.fetch(403, "", measured)
	s.expect(201, "", "POST", "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings",
		`{"metadata": {"name": "jo"}, "roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "User", "name": "jo"}]}`)
	jo.fetch(200, "web", measured)
	jo.fetch(403, "", usageAPI+"/pods")
}

// covers: scale.metrics-apis
func TestAnAutoscalerNeedsASourceAndTakesAnyThatIsRegistered(t *testing.T) {
	t.Parallel()
	for _, disabled := range [][]string{{cluster.Metrics}, nil} {
		s := startWithout(t, disabled, newBackend(t), nil)
		s.addSimNodes(1)
		const web, scaler = "/apis/apps/v1/namespaces/default/deployments", "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers"
		s.expect(201, "", "POST", web, `{"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": {"case": "web"}},
			"template": {"metadata": {"labels": {"case": "web"}}, "spec": {"containers": [{"name": "app", "image": "app"}]}}}}`)
		s.expect(201, "", "POST", scaler, `{"metadata": {"name": "web"}, "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
			"maxReplicas": 4, "metrics": [
				{"type": "Pods", "pods": {"metric": {"name": "requests"}, "target": {"type": "AverageValue", "averageValue": "1"}}},
				{"type": "Resource", "resource": {"name": "memory", "target": {"type": "AverageValue", "averageValue": "1Mi"}}},
				{"type": "External", "external": {"metric": {"name": "web"}, "target": {"type": "AverageValue", "averageValue": "10"}}}]}}`)
		s.letPass(time.Minute)
		s.expect(200, "no custom metrics API (custom.metrics.k8s.io) registered", "GET", scaler+"/web", "")
		s.expect(200, "could not find the requested resource (get web.external.metrics.k8s.io)", "GET", "/api/v1/events", "")
		if disabled != nil {
			s.expect(200, "could not find the requested resource (get pods.metrics.k8s.io)", "GET", "/api/v1/events", "")
			s.expect(404, "", "GET", usageAPI+"/nodes", "")
		}

		s.addAdapter(map[string]*scalingCase{"web": {totals: []string{"20", "10"}, pods: []casePod{{name: "made-up", milli: 7}}}})
		s.expect(200, "made-up", "GET", usageAPI+"/namespaces/default/pods?labelSelector=case%3Dweb", "")
		s.letPass(15 * time.Second)
		s.expect(200, `"replicas":3`, "GET", web+"/web/scale", "")
		s.expect(200, `"memory","current":{"averageValue":"7m"}`, "GET", scaler+"/web", "")
	}
}
