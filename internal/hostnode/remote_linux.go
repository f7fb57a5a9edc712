package hostnode

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client/remote"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/join"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/nodeapi"
)

// Remote is a running node whose control plane is in another process.
type Remote struct {
	Name, Server string

	log        *slog.Logger
	credential *join.Credential
	// running is closed before machine, so that no component outlasts what it uses.
	running, machine closers
}

// closer makes a function an io.Closer.
type closer func()

func (c closer) Close() error {
	c()
	return nil
}

// Join starts this machine's node, joining the cluster first if it has not. It waits for a
// server that it has joined before to answer, until ctx ends.
func Join(ctx context.Context, dir *datadir.Dir, j Joining, log *slog.Logger) (*Remote, error) {
	record, err := enrol(ctx, dir, j)
	if err != nil {
		return nil, err
	}
	first := !exists(dir.Path(datadir.Runtime))
	n := &Node{settings: j.Settings, shared: dir}
	r, err := startRemote(ctx, dir, record, n, placement{site: machine, address: j.Address, exposed: true, cniDir: j.CNIDir, cniBinDir: j.CNIBinDir}, 1, log)
	if err != nil && first {
		_ = stopNode(context.WithoutCancel(ctx), dir, log) // the first error is the one to tell
	}
	return r, err
}

// enrol returns the record of an earlier joining, if that still holds, or else joins.
func enrol(ctx context.Context, dir *datadir.Dir, j Joining) (record join.Record, err error) {
	path := dir.Path(datadir.Credential)
	if record, err = join.Load(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return record, err
	}
	if j.Server != "" {
		if record.Server, err = join.ServerURL(j.Server); err != nil {
			return record, fmt.Errorf("--server: %w", err)
		}
	}
	if record.Node != "" {
		if j.Name != "" && j.Name != record.Node {
			return record, fmt.Errorf("this machine has joined as %s: leave out --node-name, or start afresh after `proa down --purge`", record.Node)
		}
		held, err := join.Open(record)
		if err != nil {
			return record, fmt.Errorf("%s: %w", path, err)
		}
		if !held.Expired() {
			return record, record.Save(path)
		}
	}
	switch {
	case j.Token == "" && record.Node != "":
		return record, errors.New("the node's certificate has expired: give it a --token from `proa token create` on the server")
	case j.Token == "" || record.Server == "":
		return record, errors.New("to join a cluster, give its --server and a --token from `proa token create` there")
	}
	token, err := join.ParseToken(j.Token)
	if err == nil {
		record, err = join.Join(ctx, record.Server, token, cmp.Or(record.Node, j.Name, dir.NodeName))
	}
	if err != nil {
		return record, err
	}
	return record, record.Save(path)
}

func startRemote(ctx context.Context, dir *datadir.Dir, record join.Record, n *Node, place placement, shares int, log *slog.Logger) (_ *Remote, err error) {
	r := &Remote{Name: record.Node, Server: record.Server, log: log}
	if r.credential, err = join.Open(record); err != nil {
		return nil, err
	}
	r.machine = closers{r.credential}
	named := *dir
	named.NodeName = record.Node
	if err := r.start(ctx, &named, n, place, shares); err != nil {
		_ = r.Close() // the first error is the one to tell
		return nil, err
	}
	return r, nil
}

func (r *Remote) start(ctx context.Context, dir *datadir.Dir, n *Node, place placement, shares int) error {
	if place.address = Address(place.address); !place.address.IsValid() {
		return errors.New("this machine has no default route: give its address with --node-ip")
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(place.address, nodeapi.Port)))
	if err != nil {
		return fmt.Errorf("%w: check --node-ip, and that no kubelet or other node runs here", err)
	}
	r.running = closers{closer(func() { _ = listener.Close() })} // its server may have closed it
	var terms cluster.NodeTerms
	if err := r.until(ctx, "the server to answer", func() (bool, error) { return true, r.readTerms(ctx, &terms) }); err != nil {
		return err
	}
	if place.overlay = terms.Overlay; place.site == machine && !terms.Joinable {
		return fmt.Errorf("%s takes no other machines: start it with `proa server`", r.Server)
	}
	if place.ranges, err = r.register(ctx, n.settings.Taints); err != nil {
		return err
	}

	asNetwork := r.credential.RESTConfig()
	asNetwork.Impersonate.UserName = networkUser.Name
	own, err := remote.New(r.credential.RESTConfig(), "kubelet")
	if err != nil {
		return err
	}
	r.running = append(r.running, closer(own.Close))
	forNetwork, err := remote.New(asNetwork, "kube-proxy")
	if err != nil {
		return err
	}
	components := loop.NewReal(r.log)
	r.running = append(r.running, closer(forNetwork.Close), closer(components.Close), &n.readers)
	n.cluster = &plane{
		Log: r.log, Now: components.Now, Plan: terms.Plan,
		Enabled: func(part string) bool { return !slices.Contains(terms.Disable, part) },
		Run:     func(name string, component loop.Component) { components.Run(name, forNetwork, component) },
		CatchUp: forNetwork.CatchUp,
		AddNode: func(config node.Config) {
			config.Registered, config.Port = true, nodeapi.Port
			r.running = append(r.running, nodeapi.Serve(listener, r.credential, cluster.RunAgent(components, own, terms.Plan, config), r.log))
		},
	}
	err = n.start(dir, place, shares)
	if r.machine = append(r.machine, n.opened); err != nil {
		return err
	}

	if place.site == machine {
		components.Run("servers", forNetwork, learnServers(r.credential, dir.Path(datadir.Credential)))
	}
	renewal, stop := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() { r.credential.KeepFresh(renewal, dir.Path(datadir.Credential), r.log) })
	r.running = append(r.running, closer(renewing.Wait), closer(stop))
	return r.awaitNode(ctx, "the node to be Ready", func(found *corev1.Node) bool {
		return cluster.Started(found) && slices.Contains(found.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: place.address.String()})
	})
}

// until tries something again and again, unless the server refuses it for good.
func (r *Remote) until(ctx context.Context, what string, try func() (done bool, err error)) error {
	const longest = 2 * time.Second
	for wait := 2 * time.Millisecond; ; wait = min(2*wait, longest) {
		done, err := try()
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		switch {
		case done && err == nil:
			return nil
		case untrusted, apierrors.IsUnauthorized(err):
			return fmt.Errorf("%s is not the cluster that this node joined (%w): check --server, or join afresh after `proa down --purge`", r.Server, err)
		case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
			return err
		case wait < longest && 2*wait >= longest:
			r.log.Warn("waiting for "+what, "error", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, cmp.Or(err, context.Cause(ctx)))
		case <-time.After(wait):
		}
	}
}

func (r *Remote) readTerms(ctx context.Context, terms *cluster.NodeTerms) error {
	var found corev1.ConfigMap
	if err := r.credential.Call(ctx, http.MethodGet, "/api/v1/namespaces/kube-system/configmaps/"+cluster.NodeTermsName, nil, &found); err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(found.Data[cluster.NodeTermsKey]), terms); err != nil || len(terms.Plan.Pods) == 0 {
		return fmt.Errorf("the ConfigMap kube-system/%s is damaged: restart the server", cluster.NodeTermsName)
	}
	return terms.Plan.Check()
}

func (r *Remote) awaitNode(ctx context.Context, what string, passes func(*corev1.Node) bool) error {
	return r.until(ctx, what, func() (bool, error) {
		var found corev1.Node
		err := r.credential.Call(ctx, http.MethodGet, "/api/v1/nodes/"+r.Name, nil, &found)
		return err == nil && passes(&found), err
	})
}

// register makes the Node if there is none, and returns the ranges that the cluster gives it.
func (r *Remote) register(ctx context.Context, taints []corev1.Taint) (ranges []netip.Prefix, err error) {
	made := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: r.Name, Labels: node.OwnLabels(r.Name, systemInfo()), Annotations: node.OwnAnnotations()},
		Spec:       corev1.NodeSpec{Taints: taints},
	}
	if err := r.credential.Call(ctx, http.MethodPost, "/api/v1/nodes?fieldManager=kubelet", made, nil); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	err = r.awaitNode(ctx, "a range of addresses for the node's Pods", func(found *corev1.Node) bool {
		for _, text := range found.Spec.PodCIDRs {
			given, _ := netip.ParsePrefix(text) // the API has checked it
			ranges = append(ranges, given)
		}
		return len(ranges) > 0
	})
	return ranges, err
}

// Close leaves the Pods running.
func (r *Remote) Close() error { return errors.Join(r.running.Close(), r.machine.Close()) }
