package api

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/store/disk"
)

const (
	services  = "/api/v1/namespaces/default/services"
	addresses = "/apis/networking.k8s.io/v1/ipaddresses"
)

func service(name, address string, nodePort int) string {
	return fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"type": "NodePort", "clusterIP": %q, "ports": [{"port": 80, "nodePort": %d}]}}`,
		name, address, nodePort)
}

func TestAddressesAndNodePortsAreGivenOnceAndGivenBack(t *testing.T) {
	s := start(t)
	s.expect(201, "", "POST", services, service("a", "10.96.0.20", 30001))
	s.expect(422, "provided IP is already allocated", "POST", services, service("b", "10.96.0.20", 0))
	s.expect(422, "provided port is already allocated", "POST", services, service("b", "10.96.0.21", 30001))
	s.expect(422, "does not match the current range", "POST", services, service("b", "10.97.0.1", 0))
	s.expect(422, "valid range", "POST", services, service("b", "", 80))
	s.expect(409, "AlreadyExists", "POST", services, service("a", "10.96.0.21", 30002))
	s.expect(201, "", "POST", services+"?dryRun=All", service("b", "10.96.0.21", 30002))
	s.expect(404, "", "GET", addresses+"/10.96.0.21", "")

	s.expect(200, `"nodePort":30001}],"clusterIP":"10.96.0.20"`, "PUT", services+"/a", service("a", "", 0))
	s.expect(422, "may not change", "PUT", services+"/a", service("a", "10.96.0.22", 0))
	s.expect(200, "", "PATCH", services+"/a", `{"spec": {"type": "ClusterIP"}}`, "Content-Type", mergePatch)
	s.expect(201, "", "POST", services, service("b", "", 30001))
	s.expect(200, "", "DELETE", services+"/a", "")
	s.expect(201, "", "POST", services, service("c", "10.96.0.20", 0))
}

func TestOneOfManyRivalsGetsAnAddress(t *testing.T) {
	s := start(t)
	var winners atomic.Int32
	var group sync.WaitGroup
	for i := range 40 {
		group.Go(func() {
			if s.send("POST", services, service(fmt.Sprint("rival-", i), "10.96.0.20", 0)).code == 201 {
				winners.Add(1)
			}
			s.expect(201, "", "POST", services, service(fmt.Sprint("easy-", i), "", 0))
		})
	}
	group.Wait()
	seen := map[any]bool{}
	for _, each := range must(s.CoreV1().Services("default").List(t.Context(), metav1.ListOptions{})).Items {
		seen[each.Spec.ClusterIP], seen[each.Spec.Ports[0].NodePort] = true, true
	}
	claims := must(s.NetworkingV1().IPAddresses().List(t.Context(), metav1.ListOptions{})).Items
	if winners.Load() != 1 || len(seen) != 2*41 || len(claims) != 41 {
		t.Errorf("%d winners, %d distinct addresses and ports, %d claims", winners.Load(), len(seen), len(claims))
	}
}

// dying is a backend that fails for good at the first commit of a Service.
type dying struct {
	store.Backend
	dead bool
}

func (d *dying) Commit(ctx context.Context, txns []store.Txn) []error {
	if d.dead = d.dead || strings.HasPrefix(txns[0].Key, "/registry/services/"); d.dead {
		return slices.Repeat([]error{errors.New("the disk is gone")}, len(txns))
	}
	return d.Backend.Commit(ctx, txns)
}

func TestClaimsLeftByACrashAreRepaired(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	s := startOn(t, &dying{Backend: must(disk.Open(path))})
	s.expect(500, "the disk is gone", "POST", services, service("a", "10.96.0.20", 30001))
	s.expect(200, "", "GET", addresses+"/10.96.0.20", "")
	if err := s.cluster.Close(); err != nil {
		t.Fatal(err)
	}
	s = startOn(t, must(disk.Open(path)))
	s.expect(404, "", "GET", addresses+"/10.96.0.20", "")
	s.expect(201, "", "POST", services, service("b", "10.96.0.20", 30001))
}
