package api

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	devicesRoot   = "/apis/resource.k8s.io/v1"
	defaultClaims = devicesRoot + "/namespaces/default/resourceclaims"
	gpuClaim      = "{metadata: {name: gpu}, spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}"
)

// covers: dra.shared-claims
func TestASharedClaimListsItsUsersUpToALimit(t *testing.T) {
	s := startWhole(t)
	s.addSimNodes(3)
	s.post(201, "", devicesRoot+"/deviceclasses", "{metadata: {name: gpu}}")
	s.post(201, "", devicesRoot+"/resourceslices", `{metadata: {name: gpu}, spec: {driver: gpu.example.com, allNodes: true,
		pool: {name: rack, generation: 1, resourceSliceCount: 1}, devices: [{name: a}, {name: b}]}}`)
	const most = resourcev1.ResourceClaimReservedForMaxSize
	addPod := func(name, claim string) {
		s.post(201, "", defaultPods, fmt.Sprintf("{metadata: {name: %s}, spec: {resourceClaims: [{name: gpu, %s}], containers: [{name: c, image: app}]}}", name, claim))
	}
	for i := range most + 1 {
		addPod(fmt.Sprint("user-", i), "resourceClaimName: gpu")
	}
	waiting := func() int {
		s.letPass(0)
		return len(must(s.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName="})).Items)
	}
	claims := s.ResourceV1().ResourceClaims("default")
	if got := waiting(); got != most+1 {
		t.Fatalf("%d Pods wait for a claim that does not exist", got)
	}
	s.post(201, "", defaultClaims, gpuClaim)
	s.letPass(0)
	status := must(claims.Get(t.Context(), "gpu", metav1.GetOptions{})).Status
	if got := waiting(); got != 1 || len(status.ReservedFor) != most || len(status.Allocation.Devices.Results) != 1 {
		t.Fatalf("%d Pods wait, and %d share %v", got, len(status.ReservedFor), status.Allocation)
	}
	s.expect(200, "", http.MethodDelete, defaultPods+"/"+status.ReservedFor[0].Name+"?gracePeriodSeconds=0", "")
	if s.letPass(time.Minute); waiting() != 0 {
		t.Error("the place that a Pod gave up was not taken")
	}

	// A named claim outlives its users. One that was made from a template goes with its Pod.
	s.post(201, "", devicesRoot+"/namespaces/default/resourceclaimtemplates", "{metadata: {name: own}, spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}}")
	addPod("owner", "resourceClaimTemplateName: own")
	s.letPass(0)
	if got := must(claims.List(t.Context(), metav1.ListOptions{})).Items; len(got) != 2 {
		t.Fatalf("there are %d claims", len(got))
	}
	s.expect(200, "", http.MethodDelete, defaultPods+"?gracePeriodSeconds=0", "")
	s.letPass(0)
	if got := must(claims.List(t.Context(), metav1.ListOptions{})).Items; len(got) != 1 || got[0].Name != "gpu" || got[0].Status.Allocation != nil {
		t.Errorf("these are left: %v", got)
	}
}

func TestEachPartOfAClaimsStatusNeedsItsOwnRight(t *testing.T) {
	s := start(t)
	s.post(201, "", defaultClaims, gpuClaim)
	const user = "User driver"
	s.permit("default", "status", user, ruleOf("patch", "resource.k8s.io", "resourceclaims/status"))
	write := func(code int, text, status string) {
		t.Helper()
		s.asUser("driver").expect(code, text, http.MethodPatch, defaultClaims+"/gpu/status", `{"status": `+status+`}`, "Content-Type", "application/merge-patch+json")
	}
	const allocation = `{"allocation": {"devices": {"results": [{"request": "gpu", "driver": "gpu.example.com", "pool": "rack", "device": "a"}]}}}`
	const report = `{"devices": [{"driver": "gpu.example.com", "pool": "rack", "device": "a"}]}`
	write(422, "resourceclaims/binding", allocation)
	s.permit("default", "binding", user, ruleOf("patch", "resource.k8s.io", "resourceclaims/binding"))
	write(200, "", allocation)

	s.permit("default", "local", user, ruleOf("associated-node:patch", "resource.k8s.io", "resourceclaims/driver"))
	s.permit("default", "other", user, ruleOf("arbitrary-node:patch", "resource.k8s.io", "resourceclaims/driver", "net.example.com"))
	write(422, "resourceclaims/driver", report)
	s.permit("default", "own", user, ruleOf("arbitrary-node:patch", "resource.k8s.io", "resourceclaims/driver", "gpu.example.com"))
	write(200, "", report)
}
