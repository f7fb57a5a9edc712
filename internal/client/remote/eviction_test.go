package remote

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/client"
)

func TestBothClientsEvict(t *testing.T) {
	w := newWorld(t)
	for name, c := range map[string]client.Client{"local": w.local, "remote": w.connect(nil)} {
		made := w.write(w.local, client.Create(pod(name, ""))).(*corev1.Pod)
		earlier := made.DeepCopy()
		earlier.UID = "earlier"
		if err := c.Write(t.Context(), client.Evict(earlier))[0].Err; !apierrors.IsConflict(err) {
			t.Errorf("%s, for an earlier Pod: %v", name, err)
		}
		w.write(c, client.Evict(made))
		if err := c.Write(t.Context(), client.Evict(made))[0].Err; !apierrors.IsNotFound(err) {
			t.Errorf("%s, for a Pod that is gone: %v", name, err)
		}
	}
}
