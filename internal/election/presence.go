package election

import (
	"net/netip"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Each server keeps a Lease of its own, under upstream's label, whose holder is its address.
const identityLabel, identityValue = "apiserver.kubernetes.io/identity", "kube-apiserver"

func presenceName(server string) string { return "apiserver-" + server }

// Attend tells the others that a server is there, and where.
func Attend(server string, address netip.AddrPort, duration time.Duration) loop.Component {
	key := object.Key{Namespace: metav1.NamespaceSystem, Name: presenceName(server)}
	meta := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{identityLabel: identityValue}}
	return func(env *loop.Env) {
		queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
			renewal := hold(client.Get[*coordinationv1.Lease](env, key), meta, address.String(), duration, env.Now())
			return loop.Do(loop.Write(renewal)).WakeBy(env.Now().Add(duration / 3))
		})
		queue.MaxBackOff = renewEvery(duration)
		loop.Watch(env, client.Scope{Namespace: key.Namespace, Name: key.Name}, func(_, _ *coordinationv1.Lease) {})
		queue.Add(key)
	}
}

// CallRoll deletes the Leases of the servers that have gone silent. The function that it returns
// lists the addresses of the rest, and changed is called when those may differ.
func CallRoll(env *loop.Env, changed func()) (present func() []netip.AddrPort) {
	heard := map[object.Key]time.Time{}
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
		lease := client.Get[*coordinationv1.Lease](env, key)
		at, told := heard[key]
		if lease == nil || !told {
			return loop.Plan{}
		}
		if due := at.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second); env.Now().Before(due) {
			return loop.Plan{WakeAt: due}
		}
		return loop.Do(loop.Write(client.DeleteWith(lease, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))))
	})
	loop.Watch(env, client.Scope{Namespace: metav1.NamespaceSystem}, func(old, lease *coordinationv1.Lease) {
		latest := loop.Latest(old, lease)
		if latest.Labels[identityLabel] != identityValue {
			return
		}
		key := object.KeyOf(latest)
		if heard[key] = env.Now(); lease == nil {
			delete(heard, key)
		}
		if queue.Add(key); holderOf(old) != holderOf(lease) {
			changed()
		}
	})
	return func() (addresses []netip.AddrPort) {
		for _, lease := range client.List[*coordinationv1.Lease](env, client.Labelled(metav1.NamespaceSystem, identityLabel, identityValue)) {
			if address, err := netip.ParseAddrPort(holderOf(lease)); err == nil {
				addresses = append(addresses, address)
			}
		}
		slices.SortFunc(addresses, netip.AddrPort.Compare)
		return slices.Compact(addresses)
	}
}
