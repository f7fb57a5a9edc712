package api

import (
	"fmt"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// startTwoNodes has a Pod on each of the nodes a and b, and returns the agent of a too.
func startTwoNodes(t *testing.T) (admin, agent *server) {
	s := start(t)
	s.post(201, "", "/api/v1/namespaces/default/serviceaccounts", "{metadata: {name: default}}")
	for _, node := range []string{"a", "b"} {
		for path, form := range map[string]string{
			"/api/v1/nodes": "{metadata: {name: %s}}", defaultSecrets: "{metadata: {name: %s}}", configMaps: "{metadata: {name: %s}}",
			"/api/v1/namespaces/default/serviceaccounts": "{metadata: {name: %s}}", "/api/v1/namespaces/kube-system/secrets": "{metadata: {name: %s}}",
			"/api/v1/namespaces/default/persistentvolumeclaims": "{metadata: {name: %[1]s}, spec: {volumeName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}",
			"/api/v1/persistentvolumes": `{metadata: {name: %[1]s}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1}, claimRef: {namespace: default, name: %[1]s},
  csi: {driver: d, volumeHandle: h, nodeStageSecretRef: {namespace: kube-system, name: %[1]s}}}}`,
		} {
			s.post(201, "", path, fmt.Sprintf(form, node))
		}
		s.post(201, "", defaultPods, fmt.Sprintf(`{metadata: {name: %[1]s}, spec: {nodeName: %[1]s, serviceAccountName: %[1]s,
  volumes: [{name: s, secret: {secretName: %[1]s}}, {name: c, persistentVolumeClaim: {claimName: %[1]s}}],
  containers: [{name: c, image: i, envFrom: [{configMapRef: {name: %[1]s}}]}]}}`, node))
	}
	return s, s.asUser("system:node:a", "system:nodes")
}

func TestNodeReadsWhatItsPodsNeed(t *testing.T) {
	s, agent := startTwoNodes(t)
	collections := []string{
		defaultSecrets, configMaps, defaultPods, "/api/v1/nodes", "/api/v1/persistentvolumes", "/api/v1/namespaces/kube-system/secrets",
		"/api/v1/namespaces/default/persistentvolumeclaims", "/api/v1/namespaces/default/serviceaccounts",
	}
	for _, collection := range collections {
		agent.fetch(200, "", collection+"/a")
		agent.fetch(403, "", collection+"/b")
		agent.fetch(403, "", collection)
	}
	agent.fetch(403, "no relationship found between node 'a' and this object", defaultSecrets+"/b")
	agent.fetch(200, "", defaultSecrets+"?fieldSelector=metadata.name=a")
	agent.fetch(403, "", "/api/v1/secrets?fieldSelector=metadata.name=a")
	agent.fetch(200, "", "/api/v1/pods?fieldSelector=spec.nodeName=a")
	agent.fetch(403, "", "/api/v1/pods?fieldSelector=spec.nodeName=b")
	agent.fetch(403, "", defaultPods+"/b?fieldSelector=spec.nodeName=a")
	agent.fetch(403, "", defaultPods+"/a/log")
	agent.expect(403, "", http.MethodDelete, defaultSecrets+"/a", "")
	s.asUser("system:node:a").fetch(403, "", defaultSecrets+"/a")

	s.expect(200, "", http.MethodDelete, defaultPods+"/a?gracePeriodSeconds=0", "")
	agent.fetch(403, "", defaultSecrets+"/a")
}

func TestNodeWritesOnlyItsOwn(t *testing.T) {
	s, agent := startTwoNodes(t)
	patch := func(code int, text, path, body string) {
		t.Helper()
		agent.expect(code, text, http.MethodPatch, path, body, "Content-Type", mergePatch)
	}
	patch(200, "", "/api/v1/nodes/a", `{"metadata": {"labels": {"example.com/rack": "1", "topology.kubernetes.io/zone": "z"}}}`)
	patch(403, "not allowed to modify node", "/api/v1/nodes/b/status", `{"status": {"phase": "Running"}}`)
	patch(403, "not allowed to modify taints", "/api/v1/nodes/a", `{"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}}`)
	for _, at := range []string{"", "/status"} {
		patch(403, "node-restriction.kubernetes.io/safe", "/api/v1/nodes/a"+at, `{"metadata": {"labels": {"node-restriction.kubernetes.io/safe": "y"}}}`)
	}
	agent.expect(403, "", http.MethodDelete, "/api/v1/nodes/a", "")
	s.asUser("system:node:c", "system:nodes").post(403, "node-role.kubernetes.io/x", "/api/v1/nodes", "{metadata: {name: c, labels: {node-role.kubernetes.io/x: ''}}}")

	patch(200, "", defaultPods+"/a/status", `{"status": {"message": "m"}}`)
	patch(403, "set to itself", defaultPods+"/b/status", `{"status": {"message": "m"}}`)
	patch(403, "labels", defaultPods+"/a/status", `{"metadata": {"labels": {"app": "bank"}}}`)
	patch(403, "status.conditions", "/api/v1/namespaces/default/persistentvolumeclaims/a/status", `{"status": {"phase": "Lost"}}`)
	patch(200, "", "/api/v1/namespaces/default/persistentvolumeclaims/a/status", `{"status": {"capacity": {"storage": "2"}}}`)
	agent.expect(403, "set to itself", http.MethodDelete, defaultPods+"/b", "")

	const leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	agent.post(201, "", leases, "{metadata: {name: a}}")
	agent.post(403, "same name", leases, "{metadata: {name: b}}")

	uid := must(s.CoreV1().Nodes().Get(t.Context(), "a", metav1.GetOptions{})).UID
	mirror := `{metadata: {name: m, annotations: {kubernetes.io/config.mirror: x}, ownerReferences: [{apiVersion: v1, kind: Node, name: a, controller: true, uid: %q}]},
  spec: {nodeName: a, containers: [{name: c, image: i, %s}]}}`
	agent.post(403, "only create mirror pods", defaultPods, "{metadata: {name: m}, spec: {nodeName: a, containers: [{name: c, image: i}]}}")
	agent.post(403, "reference configmaps", defaultPods, fmt.Sprintf(mirror, uid, "envFrom: [{configMapRef: {name: b}}]"))
	agent.post(201, "", defaultPods, fmt.Sprintf(mirror, uid, ""))

	token := func(code int, text, account, pod, audiences string) {
		t.Helper()
		uid := must(s.CoreV1().Pods("default").Get(t.Context(), pod, metav1.GetOptions{})).UID
		agent.post(code, text, "/api/v1/namespaces/default/serviceaccounts/"+account+"/token",
			fmt.Sprintf("{spec: {audiences: [%s], boundObjectRef: {apiVersion: v1, kind: Pod, name: %s, uid: %q}}}", audiences, pod, uid))
	}
	token(201, "", "a", "a", "")
	token(403, "no relationship", "b", "b", "")
	token(403, "different node", "a", "b", "")
	token(403, "audience", "a", "a", "vault")
	agent.post(403, "not bound to a pod", "/api/v1/namespaces/default/serviceaccounts/a/token", "{}")
}
