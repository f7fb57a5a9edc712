package network_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/runtime"
)

func BenchmarkOpen(b *testing.B) {
	config := newConfig(b, "a1")
	for b.Loop() {
		host, err := network.Open(config)
		b.StopTimer()
		check(b, err)
		check(b, errors.Join(host.Close(), network.Remove(config)))
		b.StartTimer()
	}
}

func BenchmarkConnect(b *testing.B) {
	host := open(b, newConfig(b, "a1"))
	pod := newPlace(b)
	for b.Loop() {
		_, err := host.Connect(context.Background(), runtime.PodName{UID: "a"}, pod.path())
		b.StopTimer()
		check(b, errors.Join(err, host.Disconnect(context.Background(), "a")))
		pod = newPlace(b)
		b.StartTimer()
	}
}

func BenchmarkEndpointChange(b *testing.B) {
	for _, services := range []int{10, 5000} {
		b.Run(fmt.Sprint(services), func(b *testing.B) {
			host := open(b, newConfig(b, "a1"))
			check(b, host.ReplaceServices(manyServices(services)))
			pods := []place{{address: "10.244.0.2"}, {address: "10.244.0.3"}, {address: "10.244.0.4"}}
			for i := 0; b.Loop(); i++ {
				check(b, host.UpdateServices(oneService(web, pods[:2+i%2]...)))
			}
		})
	}
}
