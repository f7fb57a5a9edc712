package authn

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/object"
)

// anyAccount is a cluster in which every account exists.
type anyAccount struct {
	object.Reader
	account corev1.ServiceAccount
}

func (a *anyAccount) Get(object.Resource, object.Key) object.Object { return &a.account }

func BenchmarkToken(b *testing.B) {
	a, err := New(Config{Cluster: &anyAccount{}, Now: time.Now})
	if err != nil {
		b.Fatal(err)
	}
	var token string
	issue := func() {
		token, err = a.Issue("id", Subject{Namespace: "default", Account: Ref{Name: "app"}}, a.Audiences, time.Now(), time.Hour)
	}
	check := func() { _, _, err = a.Token(b.Context(), token, nil) }
	measure := func(name string, work func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if work(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	issue()
	measure("issue", issue)
	measure("first-use", func() { a.verified.Clear(); check() })
	measure("later-use", check)
}
