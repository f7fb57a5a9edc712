package main

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually is for the operator, which lives on wall time.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return holds(), nil
	}); err != nil {
		t.Fatalf("never saw that %s", what)
	}
}

// run starts an operator, and returns what stops it.
func run(t *testing.T, environment *envtest.Environment) (ctrl.Manager, func()) {
	serving := environment.WebhookInstallOptions
	manager, err := newManager(environment.Config, webhook.Options{
		Host: serving.LocalServingHost, Port: serving.LocalServingPort, CertDir: serving.LocalServingCertDir,
	})
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := manager.Start(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop := func() {
		cancel()
		<-stopped
	}
	t.Cleanup(stop)
	<-manager.Elected()
	eventually(t, "the webhooks answer", func() bool { return manager.GetWebhookServer().StartedChecker()(nil) == nil })
	return manager, stop
}

// TestWithEnvtest is an ordinary envtest suite. It runs on whatever KUBEBUILDER_ASSETS names,
// and on Proa if that is not set.
func TestWithEnvtest(t *testing.T) {
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		useProa(t)
		t.Run("with nodes", testWithNodes)
	}
	t.Run("lifecycle", testLifecycle)
	t.Run("another user", testAnotherUser)
}

func startEnvtest(t *testing.T) *envtest.Environment {
	environment := &envtest.Environment{
		CRDDirectoryPaths:     []string{"config/crd.yaml"},
		WebhookInstallOptions: envtest.WebhookInstallOptions{Paths: []string{"config/webhooks.yaml"}},
	}
	_, err := environment.Start()
	check(t, err)
	t.Cleanup(func() { check(t, environment.Stop()) })
	return environment
}

func testLifecycle(t *testing.T) {
	ctx, environment := t.Context(), startEnvtest(t)
	manager, stop := run(t, environment)
	c, err := client.New(environment.Config, client.Options{Scheme: manager.GetScheme()})
	check(t, err)
	key, directory := client.ObjectKey{Namespace: "default", Name: "shop"}, &corev1.ConfigMap{}
	site := &Site{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Spec: SiteSpec{Image: "nginx"}}
	if err := c.Create(ctx, site); err == nil || !strings.Contains(err.Error(), "needs a fixed tag") {
		t.Fatalf("the webhook let an untagged image through: %v", err)
	}
	site.Spec.Image = "nginx:1.27"
	check(t, c.Create(ctx, site))
	deployment := &appsv1.Deployment{}
	eventually(t, "it has a Deployment", func() bool { return c.Get(ctx, key, deployment) == nil })
	// envtest runs no controller, so the test must play that part.
	check(t, c.Status().Patch(ctx, deployment, client.RawPatch(types.MergePatchType, []byte(`{"status": {"replicas": 2, "readyReplicas": 2}}`))))
	eventually(t, "both replicas are ready", func() bool { return c.Get(ctx, key, site) == nil && site.Status.ReadyReplicas == 2 })
	check(t, c.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: directoryName}, directory))
	if host := directory.Data["shop"]; host != "shop.default.example.com" {
		t.Errorf("it is listed as %q", host)
	}
	site.Spec.Host = "elsewhere.example.com"
	if err := c.Update(ctx, site); !apierrors.IsInvalid(err) {
		t.Errorf("moving it gave %v", err)
	}

	// With no operator, the finalizer holds the Site. The next leader finishes the job.
	stop()
	check(t, c.Delete(ctx, site))
	check(t, c.Get(ctx, key, site))
	run(t, environment)
	eventually(t, "the Site is gone", func() bool { return apierrors.IsNotFound(c.Get(ctx, key, site)) })
	check(t, c.Get(ctx, key, deployment)) // nor is there a garbage collector
	emptied := &corev1.ConfigMap{}
	if check(t, c.Get(ctx, client.ObjectKeyFromObject(directory), emptied)); len(emptied.Data) > 0 {
		t.Errorf("the directory still has %v", emptied.Data)
	}
}

func testAnotherUser(t *testing.T) {
	user, err := startEnvtest(t).AddUser(envtest.User{Name: "visitor"}, nil)
	check(t, err)
	c, err := client.New(user.Config(), client.Options{Scheme: newScheme()})
	check(t, err)
	if err := c.List(t.Context(), &SiteList{}); !apierrors.IsForbidden(err) {
		t.Errorf("a user without a role got %v", err)
	}
}

// testWithNodes needs Proa, which can run the controllers too.
func testWithNodes(t *testing.T) {
	t.Setenv("PROA_ENVTEST_NODES", "2")
	ctx, environment := t.Context(), startEnvtest(t)
	manager, _ := run(t, environment)
	c := manager.GetClient()
	site := &Site{ObjectMeta: metav1.ObjectMeta{Namespace: shop.Namespace, Name: shop.Name}, Spec: SiteSpec{Image: "nginx:1.27"}}
	check(t, c.Create(ctx, site))
	eventually(t, "both replicas are ready", func() bool { return c.Get(ctx, shop, site) == nil && site.Status.ReadyReplicas == 2 })
	check(t, c.Delete(ctx, site))
	eventually(t, "its Deployment is collected", func() bool { return apierrors.IsNotFound(c.Get(ctx, shop, &appsv1.Deployment{})) })
}
