package main

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/proa-project/proa/proatest"
	"github.com/proa-project/proa/proatest/operator"
)

var (
	shop      = client.ObjectKey{Namespace: "default", Name: "shop"}
	directory = client.ObjectKey{Namespace: "default", Name: directoryName}
)

// startShop returns a cluster that runs the operator and has one Site.
func startShop(t *testing.T, pods proatest.Script) (*proatest.Cluster, client.Client) {
	t.Parallel()
	cluster := proatest.New(t, proatest.Frozen(time.Now()))
	cluster.Script("example.com/site=shop", pods)
	cluster.ApplyFiles("config")
	manager := operator.Start(t, cluster, ctrl.Options{Scheme: newScheme()}, setUp)
	cluster.Serve("default/site-operator", manager.GetWebhookServer().WebhookMux())
	cluster.Apply(`{apiVersion: example.com/v1, kind: Site, metadata: {name: shop}, spec: {image: "nginx:1.27"}}`)
	return cluster, manager.GetClient()
}

func listed(t *testing.T, c client.Client) string {
	t.Helper()
	sites := &corev1.ConfigMap{}
	check(t, c.Get(t.Context(), directory, sites))
	return sites.Data["shop"]
}

// covers: extend.operators
func TestSiteFollowsItsPods(t *testing.T) {
	cluster, c := startShop(t, proatest.Script{ReadyAfter: 30 * time.Second})
	site := &Site{}
	expectReady := func(want int32) {
		t.Helper()
		if check(t, c.Get(t.Context(), shop, site)); site.Status.ReadyReplicas != want {
			t.Fatalf("%d replicas are ready, want %d", site.Status.ReadyReplicas, want)
		}
	}
	expectReady(0)
	cluster.Advance(31 * time.Second)
	expectReady(2)

	pods := &corev1.PodList{}
	check(t, c.List(t.Context(), pods))
	cluster.FailNode(pods.Items[0].Spec.NodeName)
	cluster.Advance(time.Minute)
	expectReady(1)
	cluster.Advance(6 * time.Minute)
	expectReady(2)

	check(t, c.Delete(t.Context(), site))
	cluster.Settle()
	if err := c.Get(t.Context(), shop, &appsv1.Deployment{}); !apierrors.IsNotFound(err) || listed(t, c) != "" {
		t.Errorf("getting the Deployment gave %v, and the directory has %q", err, listed(t, c))
	}
}

func TestDirectoryIsMendedHourly(t *testing.T) {
	cluster, c := startShop(t, proatest.Script{})
	cluster.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: sites}, data: {shop: wrong}}`)
	cluster.Advance(59 * time.Minute)
	if got := listed(t, c); got != "wrong" {
		t.Fatalf("before the hour it is listed as %q", got)
	}
	cluster.Advance(time.Minute)
	if got := listed(t, c); got != "shop.default.example.com" {
		t.Fatalf("after the hour it is listed as %q", got)
	}
}
