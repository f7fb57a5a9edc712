package horizontal

import (
	"fmt"
	"slices"
	"time"

	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// report gathers what one round has to say.
type report struct {
	autoscaler *autoscaler
	now        time.Time
	status     v2.HorizontalPodAutoscalerStatus
	events     []loop.Step
}

func (r *report) set(kind v2.HorizontalPodAutoscalerConditionType, holds bool, reason, message string) {
	condition := v2.HorizontalPodAutoscalerCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(r.now)}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	ofKind := func(c v2.HorizontalPodAutoscalerCondition) bool { return c.Type == kind }
	if stored := r.autoscaler.Status.Conditions; slices.ContainsFunc(stored, ofKind) {
		if before := stored[slices.IndexFunc(stored, ofKind)]; before.Status == condition.Status {
			condition.LastTransitionTime = before.LastTransitionTime
		}
	}
	if i := slices.IndexFunc(r.status.Conditions, ofKind); i >= 0 {
		r.status.Conditions[i] = condition
	} else {
		r.status.Conditions = append(r.status.Conditions, condition)
	}
}

func (r *report) warn(reason string, err error) {
	r.events = append(r.events, loop.Record(loop.Warning(r.autoscaler, reason, "%v", err)))
}

// fail tells of an error in an event, and after a preface in a condition.
func (r *report) fail(kind v2.HorizontalPodAutoscalerConditionType, reason, preface string, err error) {
	r.warn(reason, err)
	r.set(kind, false, reason, preface+err.Error())
}

func (r *report) rescaled(replicas int32, why string, err error) {
	news := fmt.Sprintf("New size: %d; reason: %s", replicas, why)
	if err != nil {
		r.warn("FailedRescale", fmt.Errorf("%s; error: %w", news, err))
		r.set(v2.AbleToScale, false, "FailedUpdateScale", "the HPA controller was unable to update the target scale: "+err.Error())
		return
	}
	r.events = append(r.events, loop.Record(loop.Normal(r.autoscaler, "SuccessfulRescale", "%s", news)))
	r.set(v2.AbleToScale, true, "SucceededRescale", fmt.Sprint("the HPA controller was able to update the target scale to ", replicas))
	r.status.DesiredReplicas, r.status.LastScaleTime = replicas, new(metav1.NewTime(r.now))
}

// publish is not tried again if it fails, since the next round is near.
func (r *report) publish(latest *autoscaler) loop.Plan {
	if object.Equal(r.status, latest.Status) {
		return loop.Do(r.events...)
	}
	updated := object.Shallow(latest)
	updated.Status = r.status
	return loop.Do(append(r.events, loop.Write(client.UpdateStatus(updated)).Optional())...)
}
