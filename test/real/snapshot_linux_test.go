package real

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/testetcd"
)

const (
	secretManifest = "apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {word: swordfish}"
	keptClaim      = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: kept}\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}"
)

func (c *cluster) secretNames() (names string) {
	for _, secret := range must(c.CoreV1().Secrets("default").List(c.t.Context(), metav1.ListOptions{})).Items {
		names += secret.Name + "=" + string(secret.Data["word"]) + " "
	}
	return names
}

func (c *cluster) revision() int64 {
	return revisionOf(must(c.CoreV1().Secrets("default").List(c.t.Context(), metav1.ListOptions{})))
}

func (c *cluster) save(path, text string) { c.check(os.WriteFile(path, []byte(text), 0o600)) }

func unpacked(path string) []byte {
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(path)))))))
}

// covers: plane.snapshot-restore
func TestASnapshotBringsBackObjectsAndMovesThemToEtcd(t *testing.T) {
	c, file := realCluster(t), filepath.Join(t.TempDir(), "snapshot")
	c.apply(fmt.Sprintf(secretManifest, "early") + "\n---\n" + keptClaim)
	pod := c.start(sleeper("a", "volumes: [{name: v, persistentVolumeClaim: {claimName: kept}}],"))["a"]
	volume := must(filepath.Glob(filepath.Join(c.dir, "disks", "pvc-*")))[0]
	c.check(os.WriteFile(filepath.Join(volume, "file"), []byte("only in the volume"), 0o600))
	c.run("snapshot", "save", file)
	if content := unpacked(file); !bytes.Contains(content, []byte("swordfish")) || bytes.Contains(content, []byte("only in the volume")) || must(os.Stat(file)).Mode() != 0o600 {
		t.Error("a snapshot must be private, and hold Secrets but not what is in volumes")
	}
	refused(t, c.command("snapshot", "save", file), "exists", "--force")
	c.apply(fmt.Sprintf(secretManifest, "late"))
	before := c.revision()

	restored := func(flags ...string) {
		t.Helper()
		c.up(flags...)
		if got := c.secretNames(); got != "early=swordfish " || c.revision() <= before {
			t.Errorf("there is %s at revision %d, after %d", got, c.revision(), before)
		}
		events := must(c.CoreV1().Secrets("default").Watch(t.Context(), metav1.ListOptions{ResourceVersion: fmt.Sprint(before)}))
		if event := <-events.ResultChan(); !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
			t.Errorf("a client from before the restore was told %v", event)
		}
		if now := c.awaitPod("a", "ready", ready); now.Status.ContainerStatuses[0].ContainerID != pod.Status.ContainerStatuses[0].ContainerID || len(must(os.ReadFile(filepath.Join(volume, "file")))) == 0 {
			t.Errorf("the Pod was disturbed: %+v", now.Status)
		}
		c.apply(fmt.Sprintf(secretManifest, "late"))
		before = c.revision()
	}
	refused(t, c.command("snapshot", "restore", file, "--force"), "is in use", "proa down")
	c.signal(syscall.SIGTERM)
	refused(t, c.command("snapshot", "restore", file), "holds the cluster already", "--force")
	cut := file + ".cut"
	c.check(os.WriteFile(cut, must(os.ReadFile(file))[:must(os.Stat(file)).Size()-1], 0o600))
	refused(t, c.command("snapshot", "restore", cut, "--force"), "damaged or cut short", "another snapshot")
	c.check(os.Truncate(filepath.Join(c.dir, "store.db"), 0))
	refused(t, c.command("up"), "missing or empty", "proa snapshot restore")
	c.run("snapshot", "restore", file, "--force")
	c.run("snapshot", "restore", file, "--force")
	if aside := must(filepath.Glob(filepath.Join(c.dir, "replaced", "*", "store.db"))); len(aside) != 2 {
		t.Errorf("two restores have left %v", aside)
	}
	if _, err := c.try("snapshot", "sav", file); err == nil {
		t.Error("a mistyped command succeeded")
	}
	restored()

	lone := testetcd.Start(t)
	onEtcd := testetcd.Flags(lone.Options(lone.URL))
	with := func(args ...string) []string { return slices.Concat(args, onEtcd) }
	c.signal(syscall.SIGTERM)
	refused(t, c.command(with("up")...), "move it to etcd", "proa snapshot restore")
	c.run(with("snapshot", "restore", file)...)
	refused(t, c.command("up"), "has its cluster in etcd", "--etcd-servers")
	refused(t, c.command(append(with("up"), "--etcd-prefix=/other")...), "holds no cluster", "--etcd-prefix")
	restored(onEtcd...)

	// A server that was left running stops by itself, so that it cannot act on what it had.
	elsewhere := newClusterOn(t, nil)
	refused(t, elsewhere.command(with("snapshot", "restore", file)...), "is not empty", "--force")
	elsewhere.run(with("snapshot", "restore", file, "--force")...)
	c.until("the server's end", "true", func() string {
		_, err := os.Stat(filepath.Join(c.dir, "process.json"))
		return fmt.Sprint(os.IsNotExist(err))
	})
	restored(onEtcd...)

	// On another machine the old credentials hold, and the node has its name.
	c.check(c.CoreV1().Secrets("default").Delete(t.Context(), "early", metav1.DeleteOptions{}))
	c.run("snapshot", "save", file, "--force")
	fresh := newClusterOn(t, nil)
	fresh.run("snapshot", "restore", file)
	fresh.up("--sim-nodes", "1")
	old := rest.CopyConfig(c.config)
	old.Host = fresh.config.Host
	if fresh.Clientset = must(kubernetes.NewForConfig(old)); fresh.secretNames() != "late=swordfish " || fresh.revision() <= before {
		t.Errorf("the copy has %s at revision %d", fresh.secretNames(), fresh.revision())
	}
}

func TestASnapshotIsForAdministratorsAndStaysEncrypted(t *testing.T) {
	c, dir := newClusterOn(t, nil), t.TempDir()
	file, providers := filepath.Join(dir, "snapshot"), filepath.Join(dir, "providers.yaml")
	c.save(providers, `{apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration,
  resources: [{resources: [secrets], providers: [{aesgcm: {keys: [{name: one, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}}]}]}`)
	flags := []string{"--sim-nodes", "1", "--encryption-provider-config", providers}
	c.up(append(flags, "--snapshot-schedule", "@every 1s", "--snapshot-retention", "1")...)
	c.apply(fmt.Sprintf(secretManifest, "a"))
	c.run("snapshot", "save", file)
	if bytes.Contains(unpacked(file), []byte("swordfish")) {
		t.Error("the snapshot has a Secret in the clear")
	}
	c.check(c.RbacV1().RESTClient().Post().Resource("clusterrolebindings").SetHeader("Content-Type", "application/json").Body([]byte(
		`{"metadata":{"name":"a"},"roleRef":{"kind":"ClusterRole","name":"cluster-admin"},"subjects":[{"kind":"User","name":"a"}]}`)).Do(t.Context()).Error())
	if err := c.RESTClient().Post().AbsPath("/proa/snapshot").SetHeader("Impersonate-User", "a").Do(t.Context()).Error(); !apierrors.IsForbidden(err) {
		t.Errorf("a user with a role got %v", err)
	}
	c.until("a scheduled snapshot", "1", func() string {
		return fmt.Sprint(len(must(filepath.Glob(filepath.Join(c.dir, "snapshots", "proa-*")))))
	})
	c.run("down", "--purge")
	c.run("snapshot", "status", must(filepath.Glob(filepath.Join(c.dir, "snapshots", "proa-*")))[0])
	c.run("snapshot", "restore", file)
	if c.up(flags...); c.secretNames() != "a=swordfish " {
		t.Errorf("there is %s", c.secretNames())
	}
}
