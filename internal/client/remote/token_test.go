package remote

import (
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
)

func TestBothClientsGetTokens(t *testing.T) {
	w := newWorld(t)
	named := metav1.ObjectMeta{Namespace: "default", Name: "app"}
	w.write(w.local, client.Create(&corev1.ServiceAccount{ObjectMeta: named}))
	pod := w.write(w.local, client.Create(&corev1.Pod{
		ObjectMeta: named, Spec: corev1.PodSpec{ServiceAccountName: "app", Containers: []corev1.Container{{Name: "c", Image: "i"}}},
	})).(*corev1.Pod)
	earlier := pod.DeepCopy()
	earlier.UID = "earlier"
	for _, c := range []client.Client{w.local, w.connect(nil)} {
		issued := w.write(c, client.RequestToken(pod, "vault", 600)).(*authenticationv1.TokenRequest)
		if user, _, err := w.cluster.API.Authenticator.Token(t.Context(), issued.Status.Token, []string{"vault"}); err != nil || *issued.Spec.ExpirationSeconds != 600 {
			t.Errorf("%T got %+v, for %+v: %v", c, issued, user, err)
		}
		if err := c.Write(t.Context(), client.RequestToken(earlier, "", 600))[0].Err; !apierrors.IsConflict(err) {
			t.Errorf("%T, for a Pod that is gone: %v", c, err)
		}
	}
}
