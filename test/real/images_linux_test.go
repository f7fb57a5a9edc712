package real

import (
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/testhost"
)

// sideBySide runs parallel subtests on one cluster.
func (c *cluster) sideBySide(tests map[string]func(*cluster)) {
	for name, test := range tests {
		c.t.(*testing.T).Run(name, func(t *testing.T) {
			t.Parallel()
			own := *c
			own.t = t
			test(&own)
		})
	}
}

func (c *cluster) expectIn(what string, got any, want string) {
	c.t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		c.t.Errorf("%s: got %q, want %q in it", what, fmt.Sprint(got), want)
	}
}

// awaitHeldUp returns why a Pod's first container waits, once the reason is one of those given.
func (c *cluster) awaitHeldUp(name string, reasons ...string) (message string) {
	c.t.Helper()
	return c.awaitPod(name, fmt.Sprint("waiting with ", reasons), func(pod *corev1.Pod) bool {
		waiting := pod.Status.ContainerStatuses[0].State.Waiting
		return waiting != nil && slices.Contains(reasons, waiting.Reason)
	}).Status.ContainerStatuses[0].State.Waiting.Message
}

// buildOf is the test image, with a variable that tells it from others.
func buildOf(t testing.TB, build string) v1.Image {
	config := must(testhost.Image(t).ConfigFile()).DeepCopy().Config
	config.Env = append(config.Env, "BUILD="+build)
	return must(mutate.Config(testhost.Image(t), config))
}

func (c *cluster) startFrom(name, image, policy, more string) {
	c.t.Helper()
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {terminationGracePeriodSeconds: 0,
  containers: [{name: app, image: %q, imagePullPolicy: %s}], %s}}`, name, image, policy, more))
}

func (c *cluster) expectBuild(pod, build string) {
	c.t.Helper()
	c.awaitPod(pod, "ready", ready)
	c.expectIn(pod, must(c.exec(pod, "env")), "BUILD="+build)
}

func TestImages(t *testing.T) {
	testhost.Require(t)
	c, static := newCluster(t), t.TempDir()
	settings := filepath.Join(t.TempDir(), "kubelet.yaml")
	c.check(os.WriteFile(settings, []byte("{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, staticPodPath: "+static+"}"), 0o600))
	c.up("--kubelet-config", settings)
	c.sideBySide(map[string]func(*cluster){
		"pull policy": pullPolicy, "digests": pullByDigest, "back-off": failedPull, "commands": imageCommands,
		"pull secrets": func(c *cluster) {
			pullSecrets(c)
			nodeCredentials(c, static)
		},
	})
}

// covers: container.pull-policy
func pullPolicy(c *cluster) {
	var manifests, blobs atomic.Int32
	open := testhost.Registry(c.t)
	counting := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: open})
		manifests.Add(int32(strings.Count(r.In.URL.Path, "/manifests/")))
		blobs.Add(int32(strings.Count(r.In.URL.Path, "/blobs/")))
	}})
	defer counting.Close()
	image := counting.Listener.Addr().String() + "/app:1"
	testhost.Push(c.t, open+"/app:1", buildOf(c.t, "one"))

	c.startFrom("absent", image, "Never", "")
	c.awaitHeldUp("absent", "ErrImageNeverPull")
	for i, step := range []struct {
		policy        string
		asks, fetches bool
	}{{"IfNotPresent", true, true}, {"IfNotPresent", false, false}, {"Always", true, false}, {"Never", false, false}} {
		name := fmt.Sprint("policy-", i)
		c.startFrom(name, image, step.policy, "")
		c.expectBuild(name, "one")
		if asked, fetched := manifests.Swap(0), blobs.Swap(0); (asked > 0) != step.asks || (fetched > 0) != step.fetches {
			c.t.Errorf("step %d, %s, asked for %d manifests and %d blobs", i, step.policy, asked, fetched)
		}
	}

	c.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: tagged}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: "app:1"}]}}}}`)
	retagged := must(c.AppsV1().Deployments("default").Patch(c.t.Context(), "tagged", types.StrategicMergePatchType,
		[]byte(`{"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "app:latest"}]}}}}`), metav1.PatchOptions{}))
	c.expectIn("the policy after a change to latest", retagged.Spec.Template.Spec.Containers[0].ImagePullPolicy, "IfNotPresent")
}

// covers: container.digests
func pullByDigest(c *cluster) {
	tag, first := testhost.Registry(c.t)+"/app:1", buildOf(c.t, "first")
	digest := "@" + must(first.Digest()).String()
	testhost.Push(c.t, tag, first)
	c.startFrom("before", tag, "Always", "")
	c.expectBuild("before", "first")

	testhost.Push(c.t, tag, buildOf(c.t, "second"))
	c.startFrom("after", tag, "Always", "")
	c.startFrom("exact", tag+digest, "Always", "")
	c.expectBuild("after", "second")
	c.expectBuild("exact", "first")
	c.expectBuild("before", "first")
	c.expectIn("imageID", c.awaitPod("exact", "ready", ready).Status.ContainerStatuses[0].ImageID, "/app"+digest)
}

// The waits are checked in test/testdata/pull-backoff.txtar.
//
// covers: container.pull-backoff
func failedPull(c *cluster) {
	image := testhost.Registry(c.t) + "/app:misspelt"
	c.startFrom("misspelt", image, "Always", "")
	c.expectIn("status", c.awaitHeldUp("misspelt", "ErrImagePull", "ImagePullBackOff"), image+": not found")
	c.awaitEventOf("misspelt", fmt.Sprintf("Failed to pull image %q", image))
	_, err := c.CoreV1().Pods("default").GetLogs("misspelt", &corev1.PodLogOptions{}).DoRaw(c.t.Context())
	if !apierrors.IsBadRequest(err) {
		c.t.Errorf("its logs: %v", err)
	}
}

func (c *cluster) awaitEventOf(name, text string) {
	c.t.Helper()
	await(c, c.CoreV1().RESTClient(), "events", "involvedObject.name="+name, "the event "+text, func(events []*corev1.Event) bool {
		return slices.ContainsFunc(events, func(event *corev1.Event) bool { return strings.Contains(event.Message, text) })
	})
}

func loginsFor(registry string) string {
	return fmt.Sprintf(`{%q: {"username": "ann", "password": "sesame"}}`, registry)
}

// covers: container.pull-secrets
func pullSecrets(c *cluster) {
	private, open := testhost.PrivateRegistry(c.t, "ann", "sesame")
	testhost.Push(c.t, open+"/app:1", buildOf(c.t, "private"))
	image, config := private+"/app:1", `{"auths": `+loginsFor(private)+"}"
	create := func(namespace, name string, kind corev1.SecretType, key, text string) {
		must(c.CoreV1().Secrets(namespace).Create(c.t.Context(),
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: kind, StringData: map[string]string{key: text}}, metav1.CreateOptions{}))
	}
	create("default", "new", corev1.SecretTypeDockerConfigJson, corev1.DockerConfigJsonKey, config)
	create("default", "old", corev1.SecretTypeDockercfg, corev1.DockerConfigKey, loginsFor(private))
	create("default", "opaque", corev1.SecretTypeOpaque, corev1.DockerConfigJsonKey, config)
	create("kube-system", "elsewhere", corev1.SecretTypeDockerConfigJson, corev1.DockerConfigJsonKey, config)
	for _, name := range []string{"new", "old"} {
		c.startFrom(name, image, "Always", "imagePullSecrets: [{name: "+name+"}]")
		c.expectBuild(name, "private")
	}
	// The image is on the node by now, and still not theirs.
	for _, name := range []string{"opaque", "elsewhere"} {
		c.startFrom(name, image, "IfNotPresent", "imagePullSecrets: [{name: "+name+"}]")
		c.expectIn(name, c.awaitHeldUp(name, "ErrImagePull", "ImagePullBackOff"), map[bool]string{false: "pull access denied", true: "401 Unauthorized"}[onContainerd])
	}

	c.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}}`)
	c.startFrom("early", image, "Always", "serviceAccountName: puller")
	c.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: new}]}`)
	c.startFrom("late", image, "Always", "serviceAccountName: puller")
	c.expectBuild("late", "private")
	c.awaitHeldUp("early", "ErrImagePull", "ImagePullBackOff")
}

// nodeCredentials checks that a static Pod is helped by the node's file, and by no Secret.
func nodeCredentials(c *cluster, staticDir string) {
	private, open := testhost.PrivateRegistry(c.t, "ann", "sesame")
	testhost.Push(c.t, open+"/app:1", buildOf(c.t, "static"))
	config := `{"auths": ` + loginsFor(private) + "}"
	c.apply(`{apiVersion: v1, kind: Secret, metadata: {name: static}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '` + config + `'}}`)
	c.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: static}]}`)
	node := must(c.CoreV1().Nodes().List(c.t.Context(), metav1.ListOptions{})).Items[0].Name
	put := func(name string) (mirror string) {
		c.check(os.WriteFile(filepath.Join(staticDir, name+".yaml"), fmt.Appendf(nil, `{apiVersion: v1, kind: Pod, metadata: {name: %s},
  spec: {terminationGracePeriodSeconds: 0, containers: [{name: app, image: "%s/app:1"}]}}`, name, private), 0o600))
		return name + "-" + node
	}
	c.awaitHeldUp(put("refused"), "ErrImagePull", "ImagePullBackOff")
	c.check(os.WriteFile(filepath.Join(c.dir, "config.json"), []byte(config), 0o600))
	c.expectBuild(put("static"), "static")
}

func imageCommands(c *cluster) {
	load := c.command("image", "load", "-")
	archive := must(os.Open(testhost.Archive(c.t, appImage, "images.test/app:2")))
	defer func() { _ = archive.Close() }()
	load.Stdin = archive
	c.expectIn("load", string(must(load.CombinedOutput())), "Loaded "+appImage)
	c.expectIn("removing one tag", c.run("image", "remove", "images.test/app:2"), "Removed images.test/app:2\n")

	c.startFrom("user", appImage, "Never", "")
	c.awaitPod("user", "ready", ready)
	if list := c.run("image", "list"); !regexp.MustCompile(appImage + ` +\w{12} +[\d.]+ MB +yes +yes\n`).MatchString(list) {
		c.t.Errorf("listed:\n%s", list)
	}
	output, err := c.try("image", "remove", appImage, "unknown")
	c.expectIn("removing it", fmt.Sprint(output, err), appImage+": the image is in use by Pod default/user\nunknown: the node has no such image\nexit status 1")

	c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), "user", metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}))
	c.awaitNoPod("user")
	c.run("image", "remove", appImage)
	if list := c.run("image", "list"); strings.Contains(list, "images.test") {
		c.t.Errorf("still listed:\n%s", list)
	}
}

func (c *cluster) awaitNoPod(name string) {
	c.t.Helper()
	await(c, c.CoreV1().RESTClient(), "pods", "metadata.name="+name, name+" gone", func(pods []*corev1.Pod) bool { return len(pods) == 0 })
}
