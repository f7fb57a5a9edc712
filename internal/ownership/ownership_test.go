package ownership

import (
	"errors"
	"fmt"
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/proa-project/proa/internal/object"
)

func parse[T any](text string) (v T) {
	if err := yaml.Unmarshal([]byte(text), &v); err != nil {
		panic(err)
	}
	return v
}

func writer(name, apiVersion, subresource string) Writer {
	return Writer{Manager: name, APIVersion: apiVersion, Subresource: subresource, Time: time.Unix(1000, 0)}
}

func TestApplyRefusesBadManifests(t *testing.T) {
	for manifest, want := range map[string]string{
		`{apiVersion: v1, kind: Secret}`:                                   "400 invalid object type: /v1, Kind=Secret",
		`{apiVersion: v1, kind: ConfigMap, metadata: {managedFields: []}}`: "400 metadata.managedFields must be nil",
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, date: {}}`: "500 failed to create typed patch object (/a; /v1, Kind=ConfigMap): .date: field not declared in schema",
		`{apiVersion: v1, kind: ConfigMap, data: {a: 1}}`:                  "500 failed to create typed patch object (/; /v1, Kind=ConfigMap): .data.a: expected string",
		`{apiVersion: v1, kind: ConfigMap, binaryData: {a: "!"}}`:          "500 failed to convert new object",
	} {
		_, err := Apply(&corev1.ConfigMap{}, parse[map[string]any](manifest), writer("a", "v1", ""), false)
		var status *apierrors.StatusError
		if !errors.As(err, &status) || !strings.HasPrefix(fmt.Sprint(status.Status().Code, " ", err), want) {
			t.Errorf("%s: got %v, want %s", manifest, err, want)
		}
	}
}

func TestRawJSONIsOwnedWhole(t *testing.T) {
	old := &appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: []byte(`{"a":1,"b":2}`)}}
	Update(old, nil, writer("a", "apps/v1", ""))
	obj := object.Copy(old)
	obj.Data.Raw = []byte(`{"b":2, "a":1}`)
	Update(obj, old, writer("b", "apps/v1", ""))
	if got := obj.ManagedFields; len(got) != 1 || got[0].Manager != "a" || got[0].FieldsV1.GetRawString() != `{"f:data":{}}` {
		t.Errorf("got %v", got)
	}
}

func TestScale(t *testing.T) {
	manifest := parse[map[string]any](`{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2, paused: true}}`)
	old := must(Apply(&appsv1.Deployment{}, manifest, writer("owner", "apps/v1", ""), false)).(*appsv1.Deployment)
	for _, c := range []struct {
		replicas     int32
		apply, force bool
		want         string
	}{
		{2, false, false, "[owner]"},
		{3, false, false, "[scaler]"},
		{0, false, false, "[]"},
		{2, true, false, "[scaler owner]"},
		{3, true, true, "[scaler]"},
		{3, true, false, `Apply failed with 1 conflict: conflict with "owner": .spec.replicas`},
	} {
		obj := object.Copy(old)
		obj.Spec.Replicas = &c.replicas
		err := Scale(obj, old, writer("scaler", "apps/v1", "scale"), c.apply, c.force)
		var owners []string
		for _, entry := range obj.ManagedFields {
			if strings.Contains(entry.FieldsV1.GetRawString(), "f:replicas") {
				owners = append(owners, entry.Manager)
			}
		}
		got := fmt.Sprint(owners)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAlikeObjectsShareFieldSets(t *testing.T) {
	a, b := parse[*corev1.Pod](podText), parse[*corev1.Pod](podText)
	b.Name = "another"
	Update(a, nil, writer("controller", "v1", ""))
	Update(b, nil, writer("controller", "v1", ""))
	if a.ManagedFields[0].FieldsV1 != b.ManagedFields[0].FieldsV1 {
		t.Error("each Pod has a field set of its own")
	}
}

func TestAStatusIsTrackedAlikeUnderAnyAddress(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	addresses := [][]corev1.PodIP{nil, {{IP: "10.0.0.1"}}, {{IP: "10.0.0.1"}}, {{IP: "10.0.0.2"}}, {{IP: "fd00::1"}}, {{IP: "any"}}, {{IP: `"`}}, {{IP: "10.0.0.1"}, {IP: "fd00::1"}}}
	for range 200 {
		old := parse[*corev1.Pod](podText)
		if random.Intn(4) == 0 {
			old.Spec.HostAliases = []corev1.HostAlias{{IP: "10.0.0.1"}}
		}
		Update(old, nil, writer("controller", "v1", ""))
		for range 6 {
			got := object.Copy(old)
			got.Status.PodIPs, got.Status.Message = addresses[random.Intn(len(addresses))], fmt.Sprint(random.Intn(2))
			want, before, w := object.Copy(got), object.Copy(old), writer(fmt.Sprint("node", random.Intn(2)), "v1", "status")
			Update(got, old, w)
			track(want, old, w)
			if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(old, before) {
				t.Fatalf("from %v to %v:\ngot  %v\nwant %v", before.Status.PodIPs, want.Status.PodIPs, got.ManagedFields, want.ManagedFields)
			}
			old = got
		}
	}
}

func TestCacheIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	var c cache[int, outcome]
	for key := range 1000 {
		c.put(key, outcome{retained: cacheBudget / 10})
		if _, ok := c.get(0); !ok {
			t.Fatalf("lost a busy entry after %d others", key)
		}
	}
	if held := len(c.young) + len(c.old); held > 20 {
		t.Errorf("holds %d entries", held)
	}
}

const podText = `
metadata:
  name: web-1
  generateName: web-
  uid: u
  labels: {app: web, pod-template-hash: abc}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: r, controller: true, blockOwnerDeletion: true}]
spec:
  containers:
  - {name: web, image: nginx, imagePullPolicy: Always, terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File,
     ports: [{containerPort: 80, protocol: TCP}], resources: {requests: {cpu: 100m, memory: 64Mi}}}
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  terminationGracePeriodSeconds: 30`

const statusText = `
phase: Running
hostIP: 10.0.0.1
podIP: 10.244.0.2
podIPs: [{ip: 10.244.0.2}]
startTime: "2020-01-01T00:00:00Z"
conditions: [{type: Initialized, status: "True"}, {type: Ready, status: "True"}, {type: ContainersReady, status: "True"}]
containerStatuses: [{name: web, ready: true, state: {running: {}}}]`

func BenchmarkUpdate(b *testing.B) {
	create := func(obj object.Object) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				obj.SetManagedFields(nil)
				Update(obj, nil, writer("controller", "v1", ""))
			}
		}
	}
	b.Run("ConfigMapCreate", create(parse[*corev1.ConfigMap](`{metadata: {name: a}, data: {a: b, c: d}}`)))
	b.Run("PodCreate", create(parse[*corev1.Pod](podText)))

	pending := parse[*corev1.Pod](podText)
	Update(pending, nil, writer("controller", "v1", ""))
	node := writer("node", "v1", "status")
	node.Ignores = []string{"spec"}
	running := object.Copy(pending)
	running.Status = parse[corev1.PodStatus](statusText)
	Update(running, pending, node)

	b.Run("PodStatus", func(b *testing.B) {
		obj := object.Copy(running)
		obj.Status.Conditions[1].Status = corev1.ConditionFalse
		obj.Status.ContainerStatuses[0].Ready = false
		for b.Loop() {
			Update(obj, running, node)
		}
	})
	b.Run("PodStatusWithNewAddress", func(b *testing.B) {
		obj := object.Copy(running)
		for i := 0; b.Loop(); i++ {
			obj.Status.PodIPs[0].IP = fmt.Sprint("10.244.", i>>8&255, ".", i&255)
			Update(obj, pending, node)
		}
	})
}

func BenchmarkApplyConfigMap(b *testing.B) {
	var configs []map[string]any
	for _, letter := range []string{"x", "z"} {
		configs = append(configs, parse[map[string]any](
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {app: a}}, data: {a: `+strings.Repeat(letter, 1024)+`}}`))
	}
	var live object.Object = &corev1.ConfigMap{}
	for i := 0; b.Loop(); i++ {
		live = must(Apply(live, configs[i%2], writer("a", "v1", ""), false))
	}
}
