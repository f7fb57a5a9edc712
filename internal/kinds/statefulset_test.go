package kinds

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
)

func TestStatefulSetDropsMaxUnavailable(t *testing.T) {
	const patch = `{spec: {updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 2}}}}`
	old := sample(t, StatefulSet)
	created, updated := patched(t, StatefulSet, old, patch).(*appsv1.StatefulSet), patched(t, StatefulSet, old, patch).(*appsv1.StatefulSet)
	StatefulSet.PrepareCreate(created, time.Time{})
	StatefulSet.PrepareUpdate(updated, old)
	for _, s := range []*appsv1.StatefulSet{created, updated} {
		if got := encode(t, s.Spec.UpdateStrategy.RollingUpdate); got != `{"partition":0}` {
			t.Errorf("rollingUpdate is %s", got)
		}
	}
}
