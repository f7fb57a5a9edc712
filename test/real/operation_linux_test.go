package real

import (
	"bytes"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/testetcd"
	"github.com/proa-project/proa/internal/testhost"
)

func TestAFurtherServerNeedsTheToken(t *testing.T) {
	lone, first, second := testetcd.Start(t), newClusterOn(t, nil), newClusterOn(t, nil)
	flags := append(testetcd.Flags(lone.Options(lone.URL)), "--sim-nodes", "2", "--port", "0")
	up := func(args ...string) []string { return slices.Concat([]string{"up"}, flags, args) }
	wrong := "server." + strings.Repeat("0", 64)
	refused(t, second.command(up("--token", wrong)...), "holds no cluster", "without a token")
	first.up(append(flags, "--cluster-domain", "site.test")...)
	refused(t, second.command(up()...), "holds a cluster", "proa token server")
	refused(t, second.command(up("--token", wrong)...), "mistyped", "another cluster")
	refused(t, second.command(up("--token", first.machineToken())...), "not one for a server", "proa token server")
	refused(t, second.command(up("--token", first.run("token", "server"), "--cluster-domain", "other.test")...), "site.test", "cannot change")
	second.up(flags...)
	if !bytes.Equal(first.config.CAData, second.config.CAData) {
		t.Error("the servers have different authorities")
	}
	if stored := must(lone.Range(t.Context(), &pb.RangeRequest{Key: []byte("/"), RangeEnd: []byte("0")})); strings.Contains(stored.String(), "PRIVATE KEY") {
		t.Error("etcd has a key in the clear")
	}
	// The simulated nodes go with the Lease.
	first.run("down")
	second.apply("apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: a, image: a}]}")
	second.awaitPod("a", "ready", ready)
}

func TestAServiceHasAFileALogAndAWordForSystemd(t *testing.T) {
	testhost.Require(t)
	c, dir := newClusterOn(t, nil), t.TempDir()
	config, socket := filepath.Join(dir, "config.yaml"), "@proa-test-notify"
	c.save(config, "sim-node: 2")
	refused(t, c.command("up", "--config", config), config+": line 1", "did you mean sim-nodes")
	lone := testetcd.Start(t)
	c.save(config, string(must(os.ReadFile("../../packaging/config.yaml")))+"sim-nodes: ['2,name=a', 1]\nport: 0\nlogging-format: json\n")
	systemd := must(net.ListenPacket("unixgram", socket))
	defer func() { _ = systemd.Close() }()
	var log bytes.Buffer
	service := c.command(append([]string{"up", "--config", config}, testetcd.Flags(lone.Options(lone.URL))...)...)
	service.Env, service.Stderr = append(service.Env, "NOTIFY_SOCKET="+socket), &log
	c.check(errors.Join(service.Start(), systemd.SetDeadline(time.Now().Add(patience))))
	word := make([]byte, 100)
	if n, _, err := systemd.ReadFrom(word); string(word[:n]) != "READY=1" {
		t.Fatal(err)
	}
	if c.connect(); len(must(c.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})).Items) != 3 {
		t.Error("the file's nodes are not there")
	}
	meters := string(must(c.RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())))
	for _, name := range []string{
		`etcd_request_duration_seconds_count{operation="txn"} `, "apiserver_storage_size_bytes{", `leader_election_master_status{name="proa-server"} 1`,
		`workqueue_adds_total{name="serviceaccount-controller"} `, `scheduler_pending_pods{queue="unschedulable"} 0`,
	} {
		if !strings.Contains(meters, "\n"+name) {
			t.Errorf("there is no %s", name)
		}
	}
	c.check(errors.Join(service.Process.Signal(syscall.SIGTERM), service.Wait()))
	if !strings.Contains(log.String(), `"msg":"leading"`) || slices.ContainsFunc(slices.Collect(bytes.Lines(log.Bytes())), func(line []byte) bool { return !json.Valid(line) }) {
		t.Errorf("its log is:\n%s", &log)
	}
}
