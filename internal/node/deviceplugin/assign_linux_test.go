package deviceplugin

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
)

func TestAStartWaitsOnlyForAPluginThatAskedToBeTold(t *testing.T) {
	for _, asked := range []bool{false, true} {
		m := &Manager{record: record{Grants: []grant{{Resource: "example.com/widget", PreStart: asked}}}}
		if err := m.Equip(t.Context(), &runtime.ContainerSpec{Pod: &corev1.Pod{}, Container: &corev1.Container{}}); (err != nil) != asked {
			t.Errorf("asked %v: %v", asked, err)
		}
	}
}
