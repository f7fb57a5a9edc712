package real

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// covers: config.secret-encoding
func TestWhoeverMayCreateAPodCanReadASecret(t *testing.T) {
	c := realCluster(t)
	c.apply(`{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {password: sesame-4711}}`)
	c.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: pods}, rules: [{apiGroups: [""], resources: [pods], verbs: [create]}]}`)
	c.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: pods},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pods}, subjects: [{kind: User, name: ann}]}`)
	config := rest.CopyConfig(c.config)
	config.Impersonate.UserName = "ann"
	ann := must(kubernetes.NewForConfig(config)).CoreV1()
	if _, err := ann.Secrets("default").Get(t.Context(), "keys", metav1.GetOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("reading it directly: %v", err)
	}

	var pod corev1.Pod
	c.check(yaml.Unmarshal([]byte(`{metadata: {name: app}, spec: {terminationGracePeriodSeconds: 0, volumes: [{name: keys, secret: {secretName: keys}}],
  containers: [{name: app, image: "images.test/app:1", volumeMounts: [{name: keys, mountPath: /keys}]}]}}`), &pod))
	must(ann.Pods("default").Create(t.Context(), &pod, metav1.CreateOptions{}))
	c.awaitPod("app", "ready", ready)
	if got := must(c.exec("app", "cat", "/keys/password")); got != "sesame-4711" {
		t.Errorf("her Pod read %q", got)
	}
}
