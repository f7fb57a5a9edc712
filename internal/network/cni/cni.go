// Package cni links Pods by the plugins of a CNI configuration.
package cni

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/containernetworking/cni/libcni"
	current "github.com/containernetworking/cni/pkg/types/100"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

// Config says where things are.
type Config struct {
	// ConfDir holds configurations, of which the first by name counts, and BinDir the plugins.
	ConfDir, BinDir string
	// CacheDir keeps what is needed to unlink a Pod.
	CacheDir string
	// Ranges are the node's, for plugins with the capability ipRanges.
	Ranges []netip.Prefix
	// Addressed, if set, is told the addresses of all Pods whenever they change.
	Addressed func([]netip.Addr) error
}

// Network is a runtime.Network.
type Network struct {
	config  Config
	plugins *libcni.CNIConfig

	mu        sync.Mutex
	addresses map[types.UID][]netip.Addr
}

const podInterface = "eth0"

// loopback comes before every configuration, as it does with other runtimes.
const loopback = `{"cniVersion": "0.3.1", "name": "loopback", "plugins": [{"type": "loopback"}]}`

// Open takes over the Pods that an earlier Network linked.
func Open(config Config) (*Network, error) {
	n := &Network{config: config, plugins: libcni.NewCNIConfigWithCacheDir([]string{config.BinDir}, config.CacheDir, nil), addresses: map[types.UID][]netip.Addr{}}
	linked, err := n.plugins.GetCachedAttachments("")
	if err != nil {
		return nil, err
	}
	for _, a := range linked {
		if a.IfName != podInterface {
			continue
		}
		// A Pod whose record is damaged is unlinked when it goes, and needs no more.
		if result, _ := n.plugins.GetNetworkListCachedResult(&libcni.NetworkConfigList{Name: a.Network, CNIVersion: current.ImplementedSpecVersion}, callOf(a)); result != nil {
			n.addresses[types.UID(a.ContainerID)] = addressesIn(result.(*current.Result))
		}
	}
	return n, n.note("", nil)
}

func callOf(a *libcni.NetworkAttachment) *libcni.RuntimeConf {
	return &libcni.RuntimeConf{ContainerID: a.ContainerID, NetNS: a.NetNS, IfName: a.IfName, Args: a.CniArgs, CapabilityArgs: a.CapabilityArgs}
}

func addressesIn(result *current.Result) (addresses []netip.Addr) {
	for _, ip := range result.IPs {
		address, _ := netip.AddrFromSlice(ip.Address.IP)
		addresses = append(addresses, address.Unmap())
	}
	slices.SortStableFunc(addresses, func(a, b netip.Addr) int { return cmp.Compare(a.BitLen(), b.BitLen()) })
	return slices.CompactFunc(addresses, func(a, b netip.Addr) bool { return a.Is4() == b.Is4() })
}

func (n *Network) note(pod types.UID, addresses []netip.Addr) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.addresses[pod] = addresses; addresses == nil {
		delete(n.addresses, pod)
	}
	if n.config.Addressed == nil {
		return nil
	}
	return n.config.Addressed(slices.Concat(slices.Collect(maps.Values(n.addresses))...))
}

// configuration is read anew each time, since plugins often install it while the node runs.
func (n *Network) configuration() (*libcni.NetworkConfigList, error) {
	files, err := libcni.ConfFiles(n.config.ConfDir, []string{".conf", ".conflist", ".json"})
	if err != nil || len(files) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("no CNI configuration in %s", n.config.ConfDir))
	}
	path := slices.Min(files)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if text = []byte(strings.TrimPrefix(string(text), "\ufeff")); !strings.HasSuffix(path, ".conflist") {
		single, err := libcni.NetworkPluginConfFromBytes(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return libcni.ConfListFromConf(single) //nolint:staticcheck // such files are still common
	}
	list, err := libcni.NetworkConfFromBytes(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return list, nil
}

// Check says why no Pod can be linked yet.
func (n *Network) Check(ctx context.Context) error {
	list, err := n.configuration()
	if err == nil {
		_, err = n.plugins.ValidateNetworkList(ctx, list)
	}
	return err
}

// Connect implements runtime.Network.
func (n *Network) Connect(ctx context.Context, pod runtime.PodName, path string) ([]netip.Addr, error) {
	list, err := n.configuration()
	if err := cmp.Or(err, n.Disconnect(ctx, pod.UID)); err != nil {
		return nil, fmt.Errorf("network is not ready: %w", err)
	}
	var ranges [][]map[string]string
	for _, r := range n.config.Ranges {
		ranges = append(ranges, []map[string]string{{"subnet": r.String()}})
	}
	call := libcni.RuntimeConf{ContainerID: string(pod.UID), NetNS: path, IfName: "lo", CapabilityArgs: map[string]any{"ipRanges": ranges}, Args: [][2]string{
		{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", pod.Namespace}, {"K8S_POD_NAME", pod.Name},
		{"K8S_POD_UID", string(pod.UID)}, {"K8S_POD_INFRA_CONTAINER_ID", string(pod.UID)},
	}}
	own, _ := libcni.NetworkConfFromBytes([]byte(loopback)) // it is well formed
	if _, err := n.plugins.AddNetworkList(ctx, own, new(call)); err != nil {
		return nil, err
	}
	call.IfName = podInterface
	answer, err := n.plugins.AddNetworkList(ctx, list, &call)
	var result *current.Result
	if err == nil {
		result, err = current.NewResultFromResult(answer)
	}
	if err == nil && len(result.IPs) == 0 {
		err = fmt.Errorf("the CNI network %q gave the Pod no address", list.Name)
	}
	if err != nil { // Nothing is cached of a failure, so Disconnect could not undo it.
		return nil, errors.Join(err, n.plugins.DelNetworkList(context.WithoutCancel(ctx), list, &call))
	}
	return addressesIn(result), n.note(pod.UID, addressesIn(result))
}

// Disconnect implements runtime.Network. It goes by the configuration that linked the Pod.
func (n *Network) Disconnect(ctx context.Context, pod types.UID) error {
	linked, err := n.plugins.GetCachedAttachments(string(pod))
	if len(linked) == 0 {
		return err
	}
	for _, a := range linked {
		list, err := libcni.NetworkConfFromBytes(a.Config)
		if err != nil {
			return err
		}
		if _, err := os.Stat(a.NetNS); err != nil {
			a.NetNS = "" // as after a reboot
		}
		if err := n.plugins.DelNetworkList(ctx, list, callOf(a)); err != nil {
			return err
		}
	}
	return n.note(pod, nil)
}
