package real

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/node/plugins"
	"github.com/proa-project/proa/internal/testhost"
)

const redisImage = "images.test/redis:1"

// redisArchive adds this machine's Redis to the test image. Debian has the server under the name
// of its checker, in a package that starts no service.
func (c *cluster) redisArchive() string {
	const server = "redis-check-rdb"
	testhost.Needs(c.t, server, "ldd")
	files := map[string]string{"/bin/redis-server": must(exec.LookPath(server))}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(c.shell("ldd "+files["/bin/redis-server"]), -1) {
		files[library] = library
	}
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for target, source := range files {
		content := must(os.ReadFile(source))
		c.check(w.WriteHeader(&tar.Header{Name: target[1:], Mode: 0o755, Size: int64(len(content))}))
		must(w.Write(content))
	}
	c.check(w.Close())
	layer := must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }, tarball.WithCompressionLevel(0)))
	archive := filepath.Join(c.t.TempDir(), "redis.tar")
	c.check(tarball.WriteToFile(archive, must(name.ParseReference(redisImage)), must(mutate.AppendLayers(testhost.Image(c.t), layer))))
	return archive
}

func redis(name string, replicas int, source string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %s}
spec:
  replicas: %d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      securityContext: {runAsUser: 1000, fsGroup: 1000}
      containers:
      - name: app
        image: %[3]s
        command: [redis-server, --dir, /data, --appendonly, "yes", --appendfsync, always, --protected-mode, "no"]
        readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1}
        volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, %s}`, name, replicas, redisImage, source)
}

// tell gives Redis a command once its Pod is ready and it has loaded its data, and returns the last line of the answer.
func (c *cluster) tell(pod, command string) (answer string) {
	c.t.Helper()
	c.keepTrying("an answer from "+pod, func() bool {
		connection, err := net.DialTimeout("tcp", at(c.awaitPod(pod, "ready", ready).Status.PodIP, 6379), time.Second)
		if err != nil {
			return false
		}
		defer func() { _ = connection.Close() }()
		_, _ = fmt.Fprintf(connection, "%s\r\nQUIT\r\n", command)
		all, _ := io.ReadAll(connection)
		lines := strings.Split(strings.TrimSuffix(string(all), "\r\n+OK\r\n"), "\r\n")
		answer = lines[len(lines)-1]
		return answer != "" && !strings.HasPrefix(answer, "-LOADING")
	})
	return answer
}

func TestADatabaseKeepsItsData(t *testing.T) {
	c := realCluster(t)
	c.run("image", "load", c.redisArchive())
	c.apply(redis("db", 1, ""))
	count := 0
	survived := func(what string) {
		t.Helper()
		if count++; c.tell("db-0", "INCR count") != fmt.Sprint(":", count) {
			t.Fatalf("after %s the count is %s, want %d", what, c.tell("db-0", "GET count"), count)
		}
	}
	replace := func() {
		before := c.awaitPod("db-0", "ready", ready).UID
		c.check(c.CoreV1().Pods("default").Delete(t.Context(), "db-0", metav1.DeleteOptions{}))
		c.awaitPod("db-0", "replaced", func(pod *corev1.Pod) bool { return pod.UID != before })
	}
	survived("the start")
	replace()
	survived("the Pod's deletion")

	c.apply(redis("db", 0, ""))
	c.awaitNoPod("db-0")
	c.apply(redis("db", 1, ""))
	survived("scaling to zero")

	c.signal(syscall.SIGKILL)
	c.up()
	survived("a kill of Proa")
	replace()
	survived("a deletion after that")

	c.run("down")
	if mounts := c.shell("cat /proc/self/mounts"); strings.Contains(mounts, c.dir) {
		t.Errorf("down has left mounts:\n%s", mounts)
	}
	c.up()
	c.awaitRestarts("db-0", 1)
	survived("a stop of the cluster")

	c.run("install", "snapshots")
	c.snapshot("backup", "data-db-0")
	c.tell("db-0", "SET count 100")
	c.apply(redis("restored", 1, restoring("backup")))
	c.expectIn("the restored count", c.tell("restored-0", "GET count"), fmt.Sprint(count))
	c.expectIn("the original count", c.tell("db-0", "GET count"), "100")
}

func TestACopyStaysWithItsDataAndAPauseEndsWithProa(t *testing.T) {
	testhost.Require(t)
	c := newCluster(t)
	c.up("--nodes", "2")
	c.run("image", "load", testhost.Archive(t, appImage))
	c.apply(claim("original", "1Gi", ""))
	c.start(podOf("original", "nodeSelector: {kubernetes.io/hostname: node-2}, "+claiming("original"), mounting))
	c.do("original", "write /v/note copied")

	const prefersTheOther = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, " +
		"preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-1]}]}}]}}, "
	c.apply(claim("copy", "1Gi", "dataSource: {kind: PersistentVolumeClaim, name: original}"))
	c.expectIn("the copy's node", c.start(podOf("copy", prefersTheOther+claiming("copy"), mounting))["copy"].Spec.NodeName, "node-2")
	c.sees("copy", "cat /v/note", "copied")

	// This is what a kill in the middle of a copy leaves.
	pod := c.awaitPod("original", "ready", ready)
	group, _ := cgroupsOf(pod)
	c.signal(syscall.SIGKILL)
	c.check(plugins.Save(filepath.Join(c.dir, "nodes", "node-2", "paused", string(pod.UID)), group))
	c.check(group.Freeze(t.Context()))
	c.up("--nodes", "2")
	c.sees("original", "cat /v/note", "copied")

	// A node that is left out keeps its data for when it is back.
	c.run("down")
	c.up("--nodes", "1")
	c.expectIn("the disks", len(must(os.ReadDir(filepath.Join(c.dir, "disks")))), "2")
}
