package ui

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/object"
)

// health is the colour of a status.
type health string

const (
	good health = "good"
	busy health = "busy"
	bad  health = "bad"
	idle health = "idle"
)

// row is what the lists show of an object. web/model.ts has the same fields.
type row struct {
	UID       types.UID `json:"uid"`
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	Owner     types.UID `json:"owner,omitempty"`
	Created   int64     `json:"created"`
	Status    string    `json:"status"`
	Health    health    `json:"health"`

	// These count a Pod's containers, a workload's Pods or a Job's completions.
	Ready  int32 `json:"ready,omitempty"`
	Wanted int32 `json:"wanted,omitempty"`
	// Outdated is how many Pods a rollout has yet to replace.
	Outdated int32  `json:"outdated,omitempty"`
	Revision string `json:"revision,omitempty"`
	Images   string `json:"images,omitempty"`
	Schedule string `json:"schedule,omitempty"`

	Node     string `json:"node,omitempty"`
	Restarts int32  `json:"restarts,omitempty"`
	// Finished is set of a Pod that no longer takes room on its node.
	Finished bool `json:"finished,omitempty"`

	// These are what a Pod requests, or what a node has for Pods, in millicores and bytes.
	CPU    int64  `json:"cpu,omitempty"`
	Memory int64  `json:"memory,omitempty"`
	Pods   int64  `json:"pods,omitempty"`
	Zone   string `json:"zone,omitempty"`
}

// rowOf returns nil for what no list shows.
func rowOf(t inspect.Type, obj object.Object) *row {
	if obj == nil {
		return nil
	}
	r := &row{UID: obj.GetUID(), Kind: t.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName(), Created: obj.GetCreationTimestamp().Unix()}
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
		r.Owner = owner.UID
	}
	switch obj := obj.(type) {
	case *corev1.Pod:
		r.pod(obj, cell(t, obj, "Status"))
	case *corev1.Node:
		r.node(obj)
	case *corev1.Namespace:
		r.is(good, string(obj.Status.Phase))
	default:
		if !r.workload(obj) {
			return nil
		}
	}
	if obj.GetDeletionTimestamp() != nil {
		r.is(busy, "Terminating")
	}
	return r
}

func (r *row) is(h health, status string) { r.Health, r.Status = h, status }

// cell returns what kubectl shows in a column.
func cell(t inspect.Type, obj object.Object, column string) string {
	i := slices.IndexFunc(t.Builtin.Columns, func(c metav1.TableColumnDefinition) bool { return c.Name == column })
	text, _ := t.Builtin.Row(obj, time.Time{}).Cells[i].(string)
	return text
}

func (r *row) pod(pod *corev1.Pod, status string) {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
	r.Node, r.CPU, r.Memory = pod.Spec.NodeName, requests.Cpu().MilliValue(), requests.Memory().Value()
	r.Finished = podstate.Finished(pod)
	troubled := pod.Status.Phase == corev1.PodFailed
	for _, c := range containersOf(pod) {
		troubled, r.Restarts = troubled || c.Health == bad, r.Restarts+c.Restarts
		if !c.Init {
			if r.Wanted++; c.Health == good {
				r.Ready++
			}
		}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			troubled = true
		}
	}
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		r.is(idle, status)
	case troubled:
		r.is(bad, status)
	case podstate.Ready(pod):
		r.is(good, status)
	case status == string(corev1.PodRunning):
		r.is(busy, "Running, not ready")
	default:
		r.is(busy, status)
	}
}

func (r *row) node(node *corev1.Node) {
	room := node.Status.Allocatable
	r.CPU, r.Memory, r.Pods, r.Zone = room.Cpu().MilliValue(), room.Memory().Value(), room.Pods().Value(), node.Labels[corev1.LabelTopologyZone]
	r.is(bad, "NotReady")
	var remarks []string
	for _, c := range node.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == corev1.NodeReady:
			r.is(good, "Ready")
		case c.Type == corev1.NodeMemoryPressure, c.Type == corev1.NodeDiskPressure, c.Type == corev1.NodePIDPressure, c.Type == corev1.NodeNetworkUnavailable:
			remarks = append(remarks, string(c.Type))
		}
	}
	if node.Spec.Unschedulable {
		remarks = append(remarks, "cordoned")
	}
	if r.Health == good && remarks != nil {
		r.Health = busy
	}
	r.Status = strings.Join(append([]string{r.Status}, remarks...), ", ")
}
