//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
)

const (
	scaleNodes       = 1000
	scaleDeployments = 100
	scaleReplicas    = 100
	// A kubelet's own figures.
	renewInterval = 10 * time.Second
	leaseSeconds  = 40
	// agentlessLabel keeps the Pods off the real node.
	agentlessLabel = "bench.proa/agentless"
)

func measureScale(ctx context.Context, c *cluster) error {
	ctx, stopRenewing := context.WithCancel(ctx)
	defer stopRenewing()
	if err := c.addNodes(ctx, c.count(scaleNodes)); err != nil {
		return err
	}
	deployments := c.count(scaleDeployments)
	pods := deployments * scaleReplicas
	log.Printf("  the nodes are ready; waiting for %d Pods", pods)
	bound := func(_ watch.EventType, pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }
	took, err := c.timePods(ctx, "spec.nodeName!=", pods, bound, func(ctx context.Context) error {
		return together(ctx, deployments, inFlight, func(ctx context.Context, i int) error {
			_, err := c.apps.Deployments(metav1.NamespaceDefault).Create(ctx, deployment(fmt.Sprint("app-", i)), metav1.CreateOptions{})
			return err
		})
	})
	if err != nil {
		return err
	}
	c.record("scale", float64(pods)/took.Seconds())
	memory, err := c.memoryAtRest(ctx)
	if err == nil {
		c.record("scale-memory", memory)
	}
	return err
}

// addNodes returns once n nodes can take Pods, and renews their Leases until ctx ends.
func (c *cluster) addNodes(ctx context.Context, n int) error {
	err := together(ctx, n, inFlight, func(creating context.Context, i int) error {
		node, err := c.core.Nodes().Create(creating, agentlessNode(fmt.Sprint("agentless-", i)), metav1.CreateOptions{})
		if err != nil {
			return err
		}
		lease, err := c.coordination.Leases(corev1.NamespaceNodeLease).Create(creating, leaseOf(node), metav1.CreateOptions{})
		if err == nil {
			go c.renew(ctx, lease, renewInterval*time.Duration(i+1)/time.Duration(n))
		}
		return err
	})
	if err != nil {
		return err
	}
	// A new node is tainted until a controller has seen that it is Ready.
	for {
		if err := pause(ctx, time.Second); err != nil {
			return fmt.Errorf("the nodes are still tainted: %w", err)
		}
		nodes, err := c.core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: agentlessLabel})
		if err != nil {
			return err
		}
		usable := 0
		for _, node := range nodes.Items {
			if nodeReady(node) && len(node.Spec.Taints) == 0 {
				usable++
			}
		}
		if usable == n {
			return nil
		}
	}
}

func (c *cluster) renew(ctx context.Context, lease *coordinationv1.Lease, delay time.Duration) {
	// The trial ends with renewals under way, of which client-go would complain.
	ctx = klog.NewContext(ctx, klog.Logger{})
	leases := c.coordination.Leases(lease.Namespace)
	for ; pause(ctx, delay) == nil; delay = renewInterval {
		lease.Spec.RenewTime = new(metav1.NowMicro())
		current, err := leases.Update(ctx, lease, metav1.UpdateOptions{})
		if err != nil && ctx.Err() == nil {
			log.Printf("  renew the Lease of %s: %v", lease.Name, err)
			current, err = leases.Get(ctx, lease.Name, metav1.GetOptions{})
		}
		if err == nil {
			lease = current
		}
	}
}

func agentlessNode(name string) *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("8"),
		corev1.ResourceMemory: resource.MustParse("32Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			agentlessLabel: "true", corev1.LabelHostname: name, corev1.LabelOSStable: "linux",
		}},
		Status: corev1.NodeStatus{Capacity: capacity, Allocatable: capacity, Conditions: []corev1.NodeCondition{{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		}}},
	}
}

func leaseOf(node *corev1.Node) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		}},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NowMicro())},
	}
}

func deployment(name string) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(scaleReplicas)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{
					NodeSelector: map[string]string{agentlessLabel: "true"},
					Containers: []corev1.Container{{
						Name: "app", Image: "images.test/" + name + ":1",
						Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
							corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
						}},
					}},
				},
			},
		},
	}
}
