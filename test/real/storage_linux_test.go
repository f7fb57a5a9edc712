package real

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/testhost"
)

func claim(name, size, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}, %s}}", name, size, spec)
}

// staticClaim is a claim, and a volume of the same name that only it can have.
func staticClaim(name, source, both string) string {
	volume := fmt.Sprintf("{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce, ReadOnlyMany], capacity: {storage: 1Gi}, %s, %s}}", name, source, both)
	return volume + "\n---\n" + claim(name, "1Gi", "storageClassName: "+name+", "+both)
}

const anyNode = "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}]}}"

func podOf(name, spec, container string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: %q, %s}], %s}}", name, appImage, container, spec)
}

func claiming(name string) string {
	return "volumes: [{name: v, persistentVolumeClaim: {claimName: " + name + "}}]"
}

const (
	mounting  = "args: [sleep], volumeMounts: [{name: v, mountPath: /v}]"
	attaching = "args: [sleep], volumeDevices: [{name: v, devicePath: /dev/v}]"
)

func (c *cluster) do(pod, command string) string {
	c.t.Helper()
	output, err := c.exec(pod, strings.Fields(command)...)
	if err != nil {
		c.t.Fatalf("%s in %s: %v: %s", command, pod, err, output)
	}
	return output
}

func (c *cluster) remove(pods ...string) {
	c.t.Helper()
	for _, name := range pods {
		c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), name, metav1.DeleteOptions{}))
	}
	for _, name := range pods {
		c.awaitNoPod(name)
	}
}

func (c *cluster) storedClaim(name string) *corev1.PersistentVolumeClaim {
	return must(c.CoreV1().PersistentVolumeClaims("default").Get(c.t.Context(), name, metav1.GetOptions{}))
}

func (c *cluster) enlarge(name, size string) {
	must(c.CoreV1().PersistentVolumeClaims("default").Patch(c.t.Context(), name, types.MergePatchType,
		[]byte(`{"spec": {"resources": {"requests": {"storage": "`+size+`"}}}}`), metav1.PatchOptions{}))
}

// discard deletes a claim, and returns the path of its disk once its volume has gone or is Released.
func (c *cluster) discard(name string) string {
	volume := c.storedClaim(name).Spec.VolumeName
	c.check(c.CoreV1().PersistentVolumeClaims("default").Delete(c.t.Context(), name, metav1.DeleteOptions{}))
	c.keepTrying("the end of "+volume, func() bool {
		found, err := c.CoreV1().PersistentVolumes().Get(c.t.Context(), volume, metav1.GetOptions{})
		return apierrors.IsNotFound(err) || found.Status.Phase == corev1.VolumeReleased && found.Spec.PersistentVolumeReclaimPolicy == "Retain"
	})
	return filepath.Join(c.dir, "disks", volume)
}

func (c *cluster) snapshot(name, claim string) {
	c.apply("{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: " + name + "}, spec: {source: {persistentVolumeClaimName: " + claim + "}}}")
	c.keepTrying("a snapshot of "+claim, func() bool {
		found, _ := c.RESTClient().Get().AbsPath("/apis/snapshot.storage.k8s.io/v1/namespaces/default/volumesnapshots", name).DoRaw(c.t.Context())
		return strings.Contains(string(found), `"readyToUse":true`)
	})
}

func restoring(snapshot string) string {
	return "dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: " + snapshot + "}"
}

func TestPersistentVolumes(t *testing.T) {
	c := realCluster(t)
	c.run("install", "snapshots")
	c.sideBySide(map[string]func(*cluster){
		"lifetimes": volumeLifetimes, "read-only": readOnlyVolumes, "groups": volumeGroups, "block": blockVolumes,
		"snapshots": consistentSnapshots, "local devices": localDevices, "mounted": nothingIsDeletedThroughAMount,
	})
}

// covers: storage.lifetimes
func volumeLifetimes(c *cluster) {
	keeper := podOf("keeper", "volumes: [{name: v, persistentVolumeClaim: {claimName: kept}}, {name: scratch, emptyDir: {}}]",
		"args: [sleep], volumeMounts: [{name: v, mountPath: /v}, {name: scratch, mountPath: /scratch}]")
	c.apply(claim("kept", "1Gi", ""))
	c.start(keeper)
	c.do("keeper", "write /v/note lasting then write /scratch/note fleeting")
	c.restartContainer("keeper")
	c.sees("keeper", "cat /v/note /scratch/note", "lastingfleeting")
	c.remove("keeper")
	c.start(keeper)
	c.sees("keeper", "cat /v/note then ls /scratch", "lasting")
	c.remove("keeper")
	if _, err := os.Stat(c.discard("kept")); !errors.Is(err, os.ErrNotExist) {
		c.t.Errorf("the data of a deleted claim: %v", err)
	}

	c.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: retaining}, provisioner: local.proa, reclaimPolicy: Retain}")
	c.apply(claim("kept", "1Gi", "storageClassName: retaining"))
	c.start(keeper)
	c.do("keeper", "write /v/note retained")
	c.remove("keeper")
	c.expectIn("the retained data", string(must(os.ReadFile(filepath.Join(c.discard("kept"), "note")))), "retained")
}

// covers: storage.read-only
func readOnlyVolumes(c *cluster) {
	c.apply(strings.Replace(staticClaim("archive", "hostPath: {path: "+c.t.TempDir()+"}", ""), "[ReadWriteOnce], resources", "[ReadOnlyMany], resources", 1))
	c.start(podOf("careless", claiming("archive"), mounting),
		podOf("by-claim", claiming("archive, readOnly: true"), mounting),
		podOf("by-mount", claiming("archive"), strings.Replace(mounting, "/v", "/v, readOnly: true", 1)))
	c.do("careless", "write /v/note written")
	for _, pod := range []string{"by-claim", "by-mount"} {
		output, _ := c.exec(pod, "cat", "/v/note", "then", "write", "/v/note", "again")
		c.expectIn(pod, output, "writtenwrite: open /v/note: read-only file system")
	}
	c.apply(staticClaim("sealed", "mountOptions: [ro, noexec], local: {path: "+c.t.TempDir()+"}, "+anyNode, ""))
	c.start(podOf("sealed", claiming("sealed"), mounting))
	// A CRI runtime makes the container's mount by itself, and with crun clears them.
	if mounts := c.do("sealed", "cat /proc/mounts"); !onContainerd && !regexp.MustCompile(` /v \S+ ro,\S*noexec`).MatchString(mounts) {
		c.t.Errorf("the options are lost:\n%s", mounts)
	}
	c.apply(staticClaim("odd", "mountOptions: [uid=7], local: {path: "+c.t.TempDir()+"}, "+anyNode, "") + "\n---\n" + podOf("odd", claiming("odd"), mounting))
	c.awaitEventOf("odd", `"uid=7" means nothing`)
}

func volumeGroups(c *cluster) {
	dir := c.t.TempDir()
	outside := filepath.Join(c.t.TempDir(), "secret")
	c.check(errors.Join(os.WriteFile(filepath.Join(dir, "old"), nil, 0o600), os.WriteFile(outside, nil, 0o600), os.Symlink(outside, filepath.Join(dir, "link")),
		os.Mkdir(filepath.Join(dir, "caf\xe9"), 0o700)))
	c.apply(staticClaim("grouped", "local: {path: "+dir+"}, "+anyNode, ""))
	c.start(podOf("member", "securityContext: {runAsUser: 1000, fsGroup: 2000}, "+claiming("grouped"), mounting))
	c.sees("member", "write /v/old mine then write /v/new mine then owner /v/old then owner /v/new", "0:2000 1000:2000")
	if info := must(os.Stat(outside)); info.Mode() != 0o600 || info.Sys().(*syscall.Stat_t).Gid != 0 {
		c.t.Errorf("a link gave the group a file outside the volume: %v", info.Mode())
	}
}

func blockVolumes(c *cluster) {
	c.apply(claim("raw", "1Mi", "volumeMode: Block"))
	c.start(podOf("raw", claiming("raw"), attaching))
	c.sees("raw", "write /dev/v magic then peek /dev/v", "1048576 magic")
	c.enlarge("raw", "1Ti")
	c.sees("raw", "peek /dev/v", "1099511627776 magic")

	c.apply(claim("raw-clone", "1Ti", "volumeMode: Block, dataSource: {kind: PersistentVolumeClaim, name: raw}"))
	c.start(podOf("raw-clone", claiming("raw-clone, readOnly: true"), attaching))
	c.sees("raw-clone", "peek /dev/v", "1099511627776 magic")
	if output, err := c.exec("raw-clone", "write", "/dev/v", "other"); err == nil {
		c.t.Errorf("a read-only device took a write: %s", output)
	}
	c.apply(podOf("confused", claiming("raw"), mounting))
	c.awaitEventOf("confused", "has volumeMode Block, but is specified in volumeMounts")
	c.remove("raw", "raw-clone", "confused")
	for _, name := range []string{"raw", "raw-clone"} {
		if disk := c.discard(name); strings.Contains(c.shell("cat /sys/block/loop*/loop/backing_file || true"), filepath.Base(disk)) {
			c.t.Errorf("the loop device of %s is left", name)
		}
	}
}

// A writer keeps many files within one of each other. A copy that it ran through would not.
func consistentSnapshots(c *cluster) {
	var files []string
	for i := range 50 {
		files = append(files, fmt.Sprint("/v/", i))
	}
	c.apply(claim("busy", "1Gi", ""))
	c.start(podOf("busy", claiming("busy"), strings.Replace(mounting, "sleep", "tally, "+strings.Join(files, ", "), 1)))
	disk := filepath.Join(c.dir, "disks", c.storedClaim("busy").Spec.VolumeName)
	for i := range 20 {
		c.check(os.WriteFile(fmt.Sprint(disk, "/ballast-", i), make([]byte, 2<<20), 0o600))
	}
	c.snapshot("busy", "busy")
	c.apply(claim("calm", "1Gi", restoring("busy")))
	c.start(podOf("calm", claiming("calm"), mounting))
	counts := strings.Fields(c.do("calm", "cat "+strings.Join(files, " ")))
	first := must(strconv.Atoi(counts[0]))
	for _, count := range counts {
		if behind := first - must(strconv.Atoi(count)); behind != 0 && behind != 1 {
			c.t.Fatalf("the snapshot was not of one moment: %v", counts)
		}
	}
	c.execUntil("busy", func(output string) bool { return must(strconv.Atoi(output)) > first+1 }, "cat", "/v/0")
	c.remove("busy")

	c.apply(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotContent, metadata: {name: typo}, spec: {driver: local.proa, deletionPolicy: Retain,
		volumeSnapshotRef: {namespace: default, name: typo}, source: {snapshotHandle: snapshot-typo@` + c.onlyNode().Name + `}}}`)
	c.awaitEventOf("typo", "no such file")
}

// loopDevice returns one that holds a file of some size, until the test ends.
func (c *cluster) loopDevice(size string) string {
	testhost.Needs(c.t, "losetup")
	file := filepath.Join(c.t.TempDir(), "disk")
	device := strings.TrimSpace(c.shell("truncate -s " + size + " " + file + "; losetup --find --show " + file))
	c.t.Cleanup(func() { c.shell("losetup --detach " + device) })
	return device
}

func localDevices(c *cluster) {
	testhost.Needs(c.t, "mkfs.ext4", "blkid")
	c.apply(staticClaim("blank", "local: {path: "+c.loopDevice("16M")+"}, "+anyNode, ""))
	c.start(podOf("formatter", claiming("blank"), mounting))
	c.do("formatter", "write /v/note formatted-once")
	c.remove("formatter")
	c.start(podOf("formatter", claiming("blank"), mounting))
	c.sees("formatter", "ls /v then cat /v/note", "lost+found note formatted-once")
	c.remove("formatter")
}

func nothingIsDeletedThroughAMount(c *cluster) {
	c.apply(claim("trap", "1Gi", ""))
	c.start(podOf("trap", claiming("trap"), mounting))
	c.remove("trap")
	volume, precious := c.storedClaim("trap").Spec.VolumeName, c.t.TempDir()
	c.shell(fmt.Sprintf("touch %s/file; mkdir %s/inside; mount --bind %[1]s %[2]s/inside", precious, filepath.Join(c.dir, "disks", volume)))
	c.check(c.CoreV1().PersistentVolumeClaims("default").Delete(c.t.Context(), "trap", metav1.DeleteOptions{}))
	c.awaitEventOf(volume, "something is mounted at")
	c.shell("umount " + filepath.Join(c.dir, "disks", "."+volume, "inside"))
	c.keepTrying("the end of "+volume, func() bool {
		_, err := c.CoreV1().PersistentVolumes().Get(c.t.Context(), volume, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	must(os.Stat(filepath.Join(precious, "file")))
}

func TestAPurgeDeletesNothingThroughAMount(t *testing.T) {
	c, precious := realCluster(t), t.TempDir()
	inside := filepath.Join(c.dir, "disks", "pvc-1", "inside")
	c.shell(fmt.Sprintf("touch %s/file; mkdir -p %s; mount --bind %[1]s %[2]s", precious, inside))
	output, _ := c.try("down", "--purge")
	c.shell("umount " + inside)
	c.expectIn("the refusal", output, "something is mounted at "+inside)
	must(os.Stat(filepath.Join(precious, "file")))
}
