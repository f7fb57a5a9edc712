package kinds

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/object"
)

// sample returns the first accepted example of a kind, as it would be stored.
func sample(t *testing.T, kind *Kind) object.Object {
	t.Helper()
	examples := examplesOf(t, kind)
	i := slices.IndexFunc(examples, func(e example) bool { return e.Stored != nil })
	if i < 0 {
		t.Fatalf("no accepted example of %s", kind.Kind)
	}
	obj := decode(t, kind, examples[i].Stored)
	obj.SetResourceVersion("1")
	return obj
}

func patched(t *testing.T, kind *Kind, obj object.Object, patch string) object.Object {
	t.Helper()
	change, err := yaml.YAMLToJSON([]byte(patch))
	must(t, err)
	text, err := jsonpatch.MergePatch([]byte(encode(t, obj.DeepCopyObject())), change)
	must(t, err)
	obj = decode(t, kind, text)
	kind.Default(obj)
	return obj
}

func TestSubresources(t *testing.T) {
	const (
		pod      = `{metadata: {name: p}, spec: {containers: [{name: c, image: x, resources: {requests: {cpu: 1}}}]}, status: {qosClass: Burstable}}`
		approved = `status: {conditions: [{type: Approved, status: "True"}]}`
		debugged = `spec: {ephemeralContainers: [{name: e, image: x}]}`
	)
	for _, c := range []struct {
		kind                *Kind
		sub, before, change string
		// refused is the field of the first error. Otherwise the result holds has.
		refused, has string
	}{
		{StatefulSet, "status", "{}", `{spec: {replicas: 9}, status: {replicas: 1}}`, "", `{spec: {replicas: 2}, status: {replicas: 1}}`},
		{StatefulSet, "status", "{}", `status: {currentReplicas: 1}`, "status.currentReplicas", ""},
		{DaemonSet, "status", `status: {collisionCount: 2}`, `status: {collisionCount: 1}`, "status.collisionCount", ""},
		{ReplicationController, "status", "{}", `status: {readyReplicas: 1}`, "status.readyReplicas", ""},
		{Job, "status", `status: {failed: 2}`, `status: {failed: 1}`, "status.failed", ""},
		{Job, "status", "{}", `status: {completedIndexes: 0-2, failedIndexes: "2"}`, "status.failedIndexes", ""},
		{Job, "status", "{}", `status: {conditions: [{type: Failed, status: "True"}]}`, "status.conditions", ""},
		{Job, "status", "{}", `status: {active: 2, completedIndexes: "0,3"}`, "", `status: {active: 2}`},
		{horizontalPodAutoscalerV1, "status", "{}", `status: {currentCPUUtilizationPercentage: 7}`, "", `status: {currentCPUUtilizationPercentage: 7}`},
		{PodDisruptionBudget, "status", "{}", `status: {expectedPods: -1}`, "status.expectedPods", ""},
		{ResourceQuota, "status", "{}", `status: {used: {pods: 500m}}`, "status.used[pods]", ""},
		{PersistentVolume, "status", "{}", `status: {phase: Bound}`, "", `status: {lastPhaseTransitionTime: "1970-01-01T00:01:00Z"}`},
		{Ingress, "status", "{}", `status: {loadBalancer: {ingress: [{hostname: 10.0.0.1}]}}`, "status.loadBalancer.ingress[0].hostname", ""},
		{ResourceClaim, "status", "{}", `status: {reservedFor: [{resource: pods, name: p, uid: u}]}`, "status.reservedFor", ""},
		{CertificateSigningRequest, "status", "{}", approved, "", `status: {conditions: null}`},
		{CertificateSigningRequest, "status", "{}", `status: {certificate: eA==}`, "status.certificate", ""},
		{CertificateSigningRequest, "approval", approved, `status: {conditions: null}`, "status.conditions", ""},
		{Pod, "ephemeralcontainers", pod, debugged, "", `{metadata: {generation: 1}, ` + debugged + `}`},
		{Pod, "ephemeralcontainers", strings.Replace(pod, "spec: {", "spec: {ephemeralContainers: [{name: e, image: other}], ", 1), debugged, "spec.ephemeralContainers", ""},
		{Pod, "resize", pod, `spec: {containers: [{name: c, image: other, resources: {requests: {cpu: 2}}}]}`, "", `spec: {containers: [{name: c, image: x, resources: {requests: {cpu: 2}}}]}`},
		{Pod, "resize", pod, `spec: {containers: [{name: c, image: x, resources: {limits: {cpu: 1, memory: 1Gi}}}]}`, "spec", ""},
	} {
		t.Run(c.kind.Kind+"/"+c.sub, func(t *testing.T) {
			base := object.Object(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1"}})
			if c.kind != Pod {
				base = sample(t, c.kind)
			}
			old := patched(t, c.kind, base, c.before)
			obj, untouched, sub := patched(t, c.kind, old, c.change), object.Copy(old), c.kind.Subresources[c.sub]
			sub.Prepare(obj, old)
			if sub.Stamp != nil {
				sub.Stamp(obj, old, time.Unix(60, 0))
			}
			faults := sub.Validate(obj, old)
			if !reflect.DeepEqual(old, untouched) {
				t.Error("the update wrote to the old object")
			}
			if c.refused != "" {
				if len(faults) == 0 || faults[0].Field != c.refused {
					t.Fatalf("got %v, want an error at %s", faults, c.refused)
				}
				return
			}
			must(t, faults.ToAggregate())
			if got, want := encode(t, obj), encode(t, patched(t, c.kind, obj, c.has)); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}

func TestScale(t *testing.T) {
	for _, kind := range []*Kind{StatefulSet, ReplicationController} {
		obj := patched(t, kind, sample(t, kind), `status: {replicas: 3}`)
		kind.SetReplicas(obj, 7)
		if spec, status := kind.Scale(obj); spec.Replicas != 7 || status.Replicas != 3 || status.Selector != "a=b" {
			t.Errorf("%s: %+v, %+v", kind.Kind, spec, status)
		}
	}
}

func TestFields(t *testing.T) {
	for _, c := range []struct {
		kind       *Kind
		name, want string
	}{
		{Job, "status.successful", "0"},
		{ReplicationController, "status.replicas", "0"},
		{CertificateSigningRequest, "spec.signerName", "example.com/s"},
		{ResourceSlice, "spec.nodeName", "n1"},
		{ResourceSlice, "spec.driver", "a.example.com"},
		{eventsV1, "regarding.name", "p"},
		{eventsV1, "reportingController", "example.com/c"},
	} {
		if got := c.kind.Fields[c.name](sample(t, c.kind)); got != c.want {
			t.Errorf("%s %s is %q, want %q", c.kind.Kind, c.name, got, c.want)
		}
	}
}

func TestJobGetsSelectorFromUID(t *testing.T) {
	job := patched(t, Job, sample(t, Job), `{metadata: {uid: u, labels: null}, spec: {manualSelector: null, selector: null}}`).(*batchv1.Job)
	Job.PrepareCreate(job, time.Time{})
	must(t, Job.ValidateCreate(job).ToAggregate())
	if got := metav1.FormatLabelSelector(job.Spec.Selector); got != batchv1.ControllerUidLabel+"=u" || job.Labels[batchv1.JobNameLabel] != job.Name {
		t.Errorf("selector %s, labels %v", got, job.Labels)
	}
}
