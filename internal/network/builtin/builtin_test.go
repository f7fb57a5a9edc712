package builtin_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/network/builtin"
	"github.com/proa-project/proa/internal/network/internal/testapi"
)

func TestTheServiceIsPutRight(t *testing.T) {
	for endpoint, want := range map[netip.AddrPort]string{
		netip.MustParseAddrPort("10.244.0.1:6443"): "apiserver ClusterIP 10.96.0.1 map[] 443 kubernetes 6443 [10.244.0.1]",
		{}: "apiserver ClusterIP 10.96.0.1 map[] 443 kubernetes 443 []",
	} {
		api, wanted := testapi.Start(t), builtin.API(addressing.Default().API(), endpoint)
		api.Run("builtin", builtin.Component(wanted))
		service, slice := client.Get[*corev1.Service](api, wanted.Key), client.Get[*discoveryv1.EndpointSlice](api, wanted.Key)
		patch := func(text string) client.Write { return client.Patch(service, types.MergePatchType, []byte(text)) }
		for i, damage := range []client.Write{
			client.Delete(service),
			client.Delete(slice),
			patch(`{"metadata":{"labels":null},"spec":{"selector":{"a":"b"},"ports":[{"port":1}]}}`),
			patch(`{"spec":{"type":"LoadBalancer"}}`),
			patch(`{"spec":{"type":"ExternalName","externalName":"example.test"}}`),
			client.Patch(slice, types.MergePatchType, []byte(`{"metadata":{"labels":null},"endpoints":[{"addresses":["10.0.0.9"]}]}`)),
		} {
			if i == 2 {
				api.Clock.SetFaults(loop.Faults{Fail: 0.2, Ambiguous: 0.2, Delay: 0.2, Restart: 0.2})
			}
			api.Write(damage)
			if err := api.Clock.Advance(5 * time.Minute); err != nil {
				t.Fatal(err)
			}
			s, e := client.Get[*corev1.Service](api, wanted.Key), client.Get[*discoveryv1.EndpointSlice](api, wanted.Key)
			var addresses []string
			for _, each := range e.Endpoints {
				addresses = append(addresses, each.Addresses...)
			}
			got := fmt.Sprintln(s.Labels["component"], s.Spec.Type, s.Spec.ClusterIP, s.Spec.Selector, s.Spec.Ports[0].Port,
				e.Labels[discoveryv1.LabelServiceName], *e.Ports[0].Port, addresses)
			if got != want+"\n" {
				t.Errorf("after damage %d: got %s, want %s", i, got, want)
			}
		}
	}
}
