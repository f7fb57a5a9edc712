package vertical

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/vpa"
	"github.com/proa-project/proa/internal/wire"
)

var byAutoscaler = &object.Index{Values: func(obj object.Object) []string { return []string{object.Text(obj, "spec", "vpaObjectName")} }}

// checkpointsOf returns them by container.
func (c *controller) checkpointsOf(key object.Key) map[string]object.Object {
	found := map[string]object.Object{}
	if c.defined(vpa.Checkpoints) {
		for _, obj := range c.env.List(vpa.Checkpoints, object.Query{Namespace: key.Namespace, Index: byAutoscaler, Value: key.Name}) {
			found[object.Text(obj, "spec", "containerName")] = obj
		}
	}
	return found
}

func (c *controller) restore(key object.Key) map[string]*history {
	histories := map[string]*history{}
	for container, obj := range c.checkpointsOf(key) {
		if saved := wire.As[checkpoint](obj); saved != nil && saved.DeletionTimestamp == nil {
			histories[container] = loadHistory(saved.Status, c.env.Now())
		}
	}
	return histories
}

// save leaves a write that fails to the next round.
func (c *controller) save(s *state, a *vpa.Autoscaler) (steps []loop.Step) {
	if !c.defined(vpa.Checkpoints) {
		return nil
	}
	stored := c.checkpointsOf(object.KeyOf(a))
	for _, container := range slices.Sorted(maps.Keys(s.histories)) {
		saved := checkpoint{Status: s.histories[container].save(c.env.Now()), ObjectMeta: metav1.ObjectMeta{
			Namespace: a.Namespace, Name: a.Name + "-" + container,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: vpa.Version.String(), Kind: "VerticalPodAutoscaler", Name: a.Name, UID: a.UID}},
		}}
		saved.Spec.VPAObjectName, saved.Spec.ContainerName = a.Name, container
		write := client.Create
		if before := stored[container]; before != nil {
			write, saved.Name, saved.ResourceVersion = client.Update, before.GetName(), before.GetResourceVersion()
		} else if len(saved.Name) > longestName || c.env.Get(vpa.Checkpoints, object.KeyOf(&saved)) != nil {
			saved.Name, saved.GenerateName = "", container+"-" // "a-b" with "c" has the name of "a" with "b-c"
		}
		delete(stored, container)
		steps = append(steps, loop.Write(write(object.NewCustom(vpa.Checkpoints, vpa.Version.WithKind("VerticalPodAutoscalerCheckpoint"), &saved))).Optional())
	}
	for _, container := range slices.Sorted(maps.Keys(stored)) {
		steps = append(steps, loop.Write(client.Delete(stored[container])).Optional())
	}
	return steps
}

const longestName = 253

func (c *controller) report(s *state, a *vpa.Autoscaler, stored object.Object, pods int, unsupported, unmeasured error) []loop.Step {
	status := vpa.Status{ObservedGeneration: a.Generation}
	for _, container := range slices.Sorted(maps.Keys(s.histories)) {
		if r := s.histories[container].recommend(container, a.PolicyFor(container), len(s.histories)); len(r.Target) > 0 {
			status.Recommendation.Containers = append(status.Recommendation.Containers, r)
		}
	}
	set := func(kind string, holds corev1.ConditionStatus, reason, message string) {
		condition := vpa.Condition{Type: kind, Status: holds, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(c.env.Now())}
		for _, before := range a.Status.Conditions {
			if before.Type == kind && before.Status == holds {
				condition.LastTransitionTime = before.LastTransitionTime
			}
		}
		status.Conditions = append(status.Conditions, condition)
	}
	if a.Spec.UpdatePolicy.UpdateMode == vpa.Auto {
		set("ConfigDeprecated", corev1.ConditionTrue, "", "The mode Auto is an old name of Recreate")
	}
	if unsupported != nil {
		set("ConfigUnsupported", corev1.ConditionTrue, "", unsupported.Error())
	}
	if pods == 0 {
		set("NoPodsMatched", corev1.ConditionTrue, "NoPodsMatched", "No pods match this VPA object")
	}
	switch {
	case len(status.Recommendation.Containers) > 0:
		set("RecommendationProvided", corev1.ConditionTrue, "", "")
	case unmeasured != nil:
		set("RecommendationProvided", corev1.ConditionFalse, "FailedGetMetrics", unmeasured.Error())
	default:
		set("RecommendationProvided", corev1.ConditionFalse, "", "")
	}
	steps := c.warnOfConflicts(s, a, stored)
	if unmeasured != nil {
		steps = append(steps, s.remind("metrics", loop.Warning(stored, "FailedGetMetrics", "%v", unmeasured), c.env.Now())...)
	}
	patch, _ := json.Marshal([]map[string]any{ // these types always encode
		{"op": "test", "path": "/metadata/uid", "value": a.UID}, {"op": "add", "path": "/status", "value": status},
	})
	write := client.Patch(stored, types.JSONPatchType, patch)
	write.Subresource = "status"
	return append(steps, loop.Write(write).Optional())
}
