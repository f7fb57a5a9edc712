package real

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/testetcd"
	"github.com/proa-project/proa/internal/testhost"
)

const balancerAddress = "198.51.100.254"

// site is three servers, three members of etcd and a node, each on a machine of its own, and a
// load balancer on the test host, through which the embedded cluster goes.
type site struct {
	*cluster
	servers      []*cluster
	worker       *cluster
	members      []*member
	certificates testetcd.Certificates
	flags        []string
	addresses    map[*machine]string
}

type member struct {
	*machine
	name, url string
	process   *exec.Cmd
}

func newServers(t testing.TB, lease time.Duration) *site {
	testhost.Needs(t, "haproxy")
	s, lan := &site{addresses: map[*machine]string{}}, &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "lan"}}
	must(0, errors.Join(netlink.LinkAdd(lan), raise("lan", balancerAddress+"/24")))
	t.Cleanup(func() { _ = netlink.LinkDel(lan) })
	add := func(name string, number int) *machine {
		address := fmt.Sprint("198.51.100.", number)
		m := newMachine(t, nil, name, "", address+"/24")
		s.addresses[m] = address
		return m
	}
	var urls, addresses []string
	for i := range 3 {
		m := &member{name: fmt.Sprint("etcd", i)}
		m.machine = add(m.name, 11+i)
		m.url = "https://" + s.addresses[m.machine] + ":2379"
		s.members, urls, addresses = append(s.members, m), append(urls, m.url), append(addresses, s.addresses[m.machine])
	}
	s.certificates = must(testetcd.Certify(t.TempDir(), addresses...))
	for _, m := range s.members {
		s.startMember(m)
		t.Cleanup(m.kill)
	}
	s.flags = append(testetcd.Flags(s.certificates.Options(urls...)),
		"--tls-san="+balancerAddress, "--leader-elect-lease-duration="+lease.String(), "--etcd-compaction-interval=2s")

	var token []string
	for i := range 3 {
		home := add(fmt.Sprint("server", i), 1+i)
		c := newCluster(t)
		c.machine, s.servers = home, append(s.servers, c)
		s.startServer(i, token...)
		token = []string{"--token", c.run("token", "server")}
		c.connect()
		c.reach(s.addresses[home])
	}
	s.balance(t)
	home := add("worker", 21)
	s.worker = newCluster(t)
	s.worker.machine = home
	s.worker.run("node", "--detach", "--node-name", "worker", "--server", s.addresses[s.servers[0].machine], "--token", s.servers[0].machineToken())
	archive := testhost.Archive(t, appImage)
	for _, c := range append([]*cluster{s.worker}, s.servers...) {
		c.run("image", "load", archive)
	}
	return s
}

func (c *cluster) machineToken() string { return strings.TrimSpace(c.run("token", "create")) }

// reach gives the client a new connection, to some address.
func (c *cluster) reach(address string) {
	c.config = rest.CopyConfig(c.config)
	c.config.Host, c.config.Dial = "https://"+address+":6443", new(net.Dialer).DialContext
	c.Clientset = must(kubernetes.NewForConfig(c.config))
}

func (s *site) balance(t testing.TB) {
	config := filepath.Join(t.TempDir(), "haproxy.cfg")
	must(0, os.WriteFile(config, []byte(strings.ReplaceAll(string(must(os.ReadFile("../../packaging/haproxy.cfg"))), "10.0.0.", "198.51.100.")), 0o600))
	balancer := exec.Command("haproxy", "-db", "-n", "200", "-f", config)
	must(0, balancer.Start())
	t.Cleanup(func() { _, _ = balancer.Process.Kill(), balancer.Wait() })
	s.cluster = &cluster{t: t, config: s.servers[0].config}
	s.reach(balancerAddress)
	s.awaitService()
}

// awaitService returns once a client of the load balancer is served.
func (s *site) awaitService() {
	s.until("a call through the load balancer", "<nil>", func() string {
		ctx, cancel := context.WithTimeout(s.t.Context(), patience/6)
		defer cancel()
		_, err := s.CoreV1().Namespaces().Patch(ctx, "default", "application/merge-patch+json",
			fmt.Appendf(nil, `{"metadata":{"labels":{"at":"%d"}}}`, time.Now().UnixNano()), metav1.PatchOptions{})
		return fmt.Sprint(err)
	})
}

func (s *site) startServer(i int, more ...string) {
	s.servers[i].run(slices.Concat([]string{"server", "--detach", "--node-name", fmt.Sprint("server", i)}, s.flags, more)...)
}

func (s *site) startMember(m *member) {
	peer := func(of *member) string { return strings.Replace(of.url, ":2379", ":2380", 1) }
	var all []string
	for _, each := range s.members {
		all = append(all, each.name+"="+peer(each))
	}
	m.process = must(s.certificates.Command(m.name, m.url, peer(m), "--initial-cluster="+strings.Join(all, ",")))
	must(0, m.do(m.process.Start))
}

func (m *member) kill() { _, _ = m.process.Process.Kill(), m.process.Wait() }

// etcdLeader returns the member that leads.
func (s *site) etcdLeader() (leader *member) {
	s.until("etcd's leader", "found", func() string {
		for _, m := range s.members {
			connection := must(s.certificates.Connect(m.url))
			state, err := pb.NewMaintenanceClient(connection).Status(s.t.Context(), &pb.StatusRequest{})
			if _ = connection.Close(); err == nil && state.Leader == state.Header.MemberId {
				leader = m
				return "found"
			}
		}
		return "none"
	})
	return leader
}

// leader returns the server that holds a Lease.
func (s *site) leader(lease string) (i int) {
	s.until("the holder of "+lease, "<nil>", func() string {
		found, err := s.CoordinationV1().Leases("kube-system").Get(s.t.Context(), lease, metav1.GetOptions{})
		if err == nil {
			_, err = fmt.Sscanf(*cmp.Or(found.Spec.HolderIdentity, new(string)), "server%d-", &i)
		}
		return fmt.Sprint(err)
	})
	return i
}

// part makes the packets between a machine and some others vanish, until heal is called.
func (s *site) part(one *machine, others ...*machine) (heal func()) {
	each := func(change func(*netlink.Neigh) error) {
		for _, other := range others {
			for from, to := range map[*machine]*machine{one: other, other: one} {
				s.check(from.do(func() error {
					return change(&netlink.Neigh{
						LinkIndex: must(netlink.LinkByName("eth0")).Attrs().Index, IP: net.ParseIP(s.addresses[to]),
						HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}, State: netlink.NUD_PERMANENT,
					})
				}))
			}
		}
	}
	each(netlink.NeighSet)
	return func() { each(netlink.NeighDel) }
}

// unplug takes a server's machine off the network, as a loss of power would.
func (s *site) unplug(i int) (plug func()) {
	port := must(netlink.LinkByName(fmt.Sprint("server", i)))
	s.check(netlink.LinkSetNoMaster(port))
	return func() { s.check(netlink.LinkSetMaster(port, must(netlink.LinkByName("lan")))) }
}
