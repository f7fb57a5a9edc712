package real

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/testhost"
)

// driven is a cluster whose last node has the three test drivers.
type driven struct {
	*cluster
	node, manifest, disks string
}

func newDriven(t *testing.T, flags ...string) driven {
	testhost.Require(t)
	d := driven{cluster: newCluster(t)}
	d.up(flags...)
	d.run("image", "load", testhost.Archive(t, appImage, "images.test/app:2"))
	nodes := must(d.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})).Items
	d.node = nodes[len(nodes)-1].Name
	d.manifest, d.disks = testhost.Drivers(t, d.node, appImage)
	d.apply(d.manifest)
	d.awaitNode("its drivers", func(node *corev1.Node) bool { return node.Labels["example.com/rack"] == "7" && widgets(node) == "3/3" })
	return d
}

func (d driven) awaitNode(what string, passes func(*corev1.Node) bool) {
	d.t.Helper()
	d.keepTrying("the node with "+what, func() bool { return passes(must(d.CoreV1().Nodes().Get(d.t.Context(), d.node, metav1.GetOptions{}))) })
}

func widgets(node *corev1.Node) string {
	return node.Status.Allocatable.Name("example.com/widget", "").String() + "/" + node.Status.Capacity.Name("example.com/widget", "").String()
}

// attach does the part of the driver's controller.
func (d driven) attach(volume string) {
	d.t.Helper()
	d.keepTrying("an attachment of "+volume, func() bool { return d.attachmentOf(volume) != "" })
	must(d.StorageV1().VolumeAttachments().Patch(d.t.Context(), d.attachmentOf(volume), types.MergePatchType,
		[]byte(`{"status": {"attached": true, "attachmentMetadata": {"lun": "3"}}}`), metav1.PatchOptions{}, "status"))
}

func (d driven) attachmentOf(volume string) string {
	for _, attachment := range must(d.StorageV1().VolumeAttachments().List(d.t.Context(), metav1.ListOptions{})).Items {
		if *attachment.Spec.Source.PersistentVolumeName == volume {
			return attachment.Name
		}
	}
	return ""
}

func (d driven) csiClaim(name, more, both string) string {
	const onRack = "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: example.com/rack, operator: In, values: ['7']}]}]}}"
	return staticClaim(name, onRack+", csi: {driver: csi.example.com, volumeHandle: "+name+", "+more+"}", both)
}

func (d driven) calls(driver, method string) int {
	return strings.Count(d.logs(driver, corev1.PodLogOptions{}), method+" <nil>")
}

func (d driven) gadgets() string {
	return "{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: gadgets}, spec: {driver: dra.example.com, nodeName: " + d.node +
		", pool: {name: gadgets, generation: 1, resourceSliceCount: 1}, devices: [{name: only}]}}\n---\n" +
		"{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: mine}, spec: {devices: {requests: [{name: gadget, exactly: {deviceClassName: gadget}}]}}}"
}

const (
	gadgetClaim = "resourceClaims: [{name: g, resourceClaimName: mine}]"
	gadgetUse   = "claims: [{name: g}]"
)

func preparedClaims() int { return len(must(filepath.Glob("/run/cdi/*"))) }

// TestDrivers has a node in a process of its own, with a node's rights and its own mounts, where the runtime allows.
func TestDrivers(t *testing.T) {
	d := newDriven(t, map[bool][]string{false: {"--nodes", "2"}}[onContainerd]...)
	with := func(test func(driven)) func(*cluster) {
		return func(c *cluster) { test(driven{c, d.node, d.manifest, d.disks}) }
	}
	d.sideBySide(map[string]func(*cluster){
		"csi": with(csiVolumes), "inline": with(inlineVolumes), "block": with(csiBlockVolumes), "device plugin": with(devicePlugins), "dra": with(preparedDevices),
	})
}

func csiVolumes(d driven) {
	var installed []storagev1.CSINodeDriver
	d.keepTrying("the driver in the CSINode", func() bool {
		installed = must(d.StorageV1().CSINodes().Get(d.t.Context(), d.node, metav1.GetOptions{})).Spec.Drivers
		return len(installed) > 0
	})
	if len(installed) != 1 || installed[0].NodeID != "machine-1" || *installed[0].Allocatable.Count != 8 {
		d.t.Errorf("the CSINode has %v", installed)
	}
	d.apply(d.csiClaim("mistyped", "readOnly: false", "") + "\n---\n" + podOf("mistyped", claiming("mistyped"), mounting))
	d.attach("mistyped")
	d.awaitEventOf("mistyped", "no such volume")
	d.remove("mistyped")

	// A call that never returns holds up only its own Pod.
	d.apply(d.csiClaim("stuck", "volumeAttributes: {hang: 'yes'}", "") + "\n---\n" + podOf("stuck", claiming("stuck"), mounting))
	d.attach("stuck")
	d.keepTrying("the call that hangs", func() bool { return strings.Contains(d.logs("csi-driver", corev1.PodLogOptions{}), "hanging") })

	d.apply("{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {password: open-sesame}}\n---\n" +
		"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: csi.example.com, allowVolumeExpansion: true}")
	d.apply(strings.Replace(d.csiClaim("disk", "volumeAttributes: {tier: gold}, nodePublishSecretRef: {namespace: default, name: key}", ""), "spec: {accessModes", "spec: {volumeName: disk, accessModes", 1))
	users := []string{podOf("one", claiming("disk"), mounting), podOf("two", claiming("disk"), mounting)}
	d.apply(users[0])
	d.attach("disk")
	d.start(users[0])
	told := d.do("one", "cat /v/told")
	for _, want := range []string{"lun=3", "tier=gold", "password=open-sesame", "csi.storage.k8s.io/pod.name=one", `serviceAccount.tokens={"vault":{"expirationTimestamp":"2`} {
		d.expectIn("what the driver was told", told, want)
	}
	d.start(users[1])
	d.do("one", "write /v/note shared")

	// These writes are those of the driver's resizer.
	d.enlarge("disk", "2Gi")
	must(d.CoreV1().PersistentVolumes().Patch(d.t.Context(), "disk", types.MergePatchType, []byte(`{"spec": {"capacity": {"storage": "2Gi"}}}`), metav1.PatchOptions{}))
	must(d.CoreV1().PersistentVolumeClaims("default").Patch(d.t.Context(), "disk", types.MergePatchType,
		[]byte(`{"status": {"allocatedResourceStatuses": {"storage": "NodeResizePending"}}}`), metav1.PatchOptions{}, "status"))
	d.sees("two", "cat /v/size", "2147483648")
	d.until("the claim's size", "2Gi", func() string { return d.storedClaim("disk").Status.Capacity.Storage().String() })

	d.remove("one")
	d.sees("two", "cat /v/note", "shared")
	if d.attachmentOf("disk") == "" {
		d.t.Error("a volume in use was detached")
	}
	d.remove("two")
	d.keepTrying("the volume detached", func() bool { return d.attachmentOf("disk") == "" })
	d.expectIn("the data", string(must(os.ReadFile(filepath.Join(d.disks, "disk", "note")))), "shared")
}

func inlineVolumes(d driven) {
	d.start(podOf("inline", "nodeName: "+d.node+", securityContext: {fsGroup: 2000}, volumes: [{name: v, csi: {driver: csi.example.com, volumeAttributes: {colour: red}}}]", mounting))
	d.expectIn("what the driver was told", d.do("inline", "owner /v/told then cat /v/told"), "0:2000\ncolour=red\ncsi.storage.k8s.io/ephemeral=true")
	d.apply(podOf("driverless", "volumes: [{name: v, csi: {driver: absent.example.com}}]", mounting))
	d.awaitEventOf("driverless", "absent.example.com")
	d.remove("inline", "driverless")
}

func csiBlockVolumes(d driven) {
	d.apply(d.csiClaim("lun", "volumeAttributes: {loop: '"+strings.TrimPrefix(d.loopDevice("2M"), "/dev/loop")+"'}", "volumeMode: Block"))
	d.apply(podOf("lun", claiming("lun"), attaching))
	d.attach("lun")
	d.awaitPod("lun", "ready", ready)
	d.sees("lun", "write /dev/v magic then peek /dev/v", "2097152 magic")
	d.remove("lun")
}

func widgetPod(name, count string) string {
	return podOf(name, "", "args: [sleep], resources: {limits: {example.com/widget: "+count+"}}")
}

func (d driven) expectWidgets(pod, ids string) {
	d.t.Helper()
	d.expectIn(pod+"'s variables", d.do(pod, "env")+"\n", "WIDGETS="+ids+"\n")
	d.sees(pod, "ls /dev/widgets then cat /manual", strings.ReplaceAll(ids, ",", " ")+" handle-with-care")
}

// covers: extend.device-plugins
func devicePlugins(d driven) {
	for _, spec := range []string{"limits: {example.com/widget: 500m}", "requests: {example.com/widget: 1}, limits: {example.com/widget: 2}"} {
		if d.submitPod(sketch("greedy", "containers: [{name: app, APP, resources: {"+spec+"}}]")) == nil {
			d.t.Errorf("a Pod with %s was accepted", spec)
		}
	}
	// The devices of an init container serve again, and no others are shared.
	d.start(strings.Replace(widgetPod("pair", "2"), "containers:", "initContainers: [{name: init, image: '"+appImage+"', args: [env], resources: {limits: {example.com/widget: 2}}}], containers:", 1))
	d.start(widgetPod("single", "1"))
	d.expectWidgets("pair", "b,c")
	d.expectWidgets("single", "a")
	d.expectIn("the calls before a start", d.calls("device-plugin", "PreStartContainer"), "3")
	d.apply(widgetPod("late", "2"))
	d.awaitEventOf("late", "Insufficient example.com/widget")

	d.do("device-plugin", "write /tmp/sick c")
	d.awaitNode("an unhealthy device", func(node *corev1.Node) bool { return widgets(node) == "2/3" })
	d.awaitPod("pair", "told of it", func(pod *corev1.Pod) bool {
		health := pod.Status.ContainerStatuses[0].AllocatedResourcesStatus
		return len(health) == 1 && slices.Contains(health[0].Resources, corev1.ResourceHealth{ResourceID: "c", Health: corev1.ResourceHealthStatusUnhealthy})
	})
	d.remove("pair", "single")
	d.awaitPod("late", "ready", ready)
	d.expectWidgets("late", "a,b")
	d.remove("late")

	d.do("device-plugin", "write /tmp/refusal jammed")
	d.apply(widgetPod("refused", "1"))
	failed := d.awaitPod("refused", "failed", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	d.expectIn("its status", failed.Status.Reason+failed.Status.Message, "UnexpectedAdmissionErrorPod was rejected: Allocate failed due to rpc error: code = Unknown desc = jammed")
}

func preparedDevices(d driven) {
	d.apply(d.gadgets())
	d.start(podOf("user", gadgetClaim, "args: [sleep], resources: {"+gadgetUse+"}"), podOf("bystander", gadgetClaim, "args: [sleep]"))
	d.expectIn("the variables", d.do("user", "env"), "CLAIM=mine")
	d.sees("user", "peek /dev/gadget", "0")
	if strings.Contains(d.do("bystander", "env"), "CLAIM") {
		d.t.Error("a container got a device that it did not ask for")
	}
	d.remove("user")
	d.expectIn("the prepared claims", preparedClaims(), "1")
	d.remove("bystander")
	d.expectIn("the prepared claims", preparedClaims(), "0")
	d.expectIn("the calls", d.calls("dra-driver", "NodePrepareResources"), "1")
}

func TestWhatDriversGaveOutlastsARestart(t *testing.T) {
	d := newDriven(t)
	limits := "resources: {limits: {example.com/widget: 1}}"
	if !onContainerd { // whose version has no CDI
		limits = strings.Replace(limits, "}}", "}, "+gadgetUse+"}", 1)
	}
	d.apply(d.gadgets() + "\n---\n" + d.csiClaim("disk", "", "") + "\n---\n" + podOf("user", gadgetClaim+", "+claiming("disk"), mounting+", "+limits))
	d.attach("disk")
	d.awaitPod("user", "ready", ready)
	d.do("user", "write /v/note kept")

	d.signal(syscall.SIGKILL)
	d.up()
	d.awaitNode("its plugin back", func(node *corev1.Node) bool { return widgets(node) == "3/3" })
	d.start(widgetPod("other", "2"))
	d.restartContainer("user")
	d.expectWidgets("user", "c")
	d.expectWidgets("other", "a,b")
	d.sees("user", "cat /v/note", "kept")

	// Without its drivers a Pod keeps what it has, even if it is forced out and the node restarts.
	d.remove("csi-driver", "dra-driver")
	d.check(d.CoreV1().Pods("default").Delete(t.Context(), "user", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	d.signal(syscall.SIGKILL)
	d.up()
	d.start(sleeper("unrelated", ""))
	if d.attachmentOf("disk") == "" || preparedClaims() != 1 {
		t.Error("what no driver has taken back was given up")
	}
	d.apply(d.manifest)
	d.keepTrying("the volume detached", func() bool { return d.attachmentOf("disk") == "" })
	d.expectIn("the prepared claims", preparedClaims(), "0")
	if mounts := d.shell("cat /proc/self/mounts"); strings.Contains(mounts, "kubernetes.io") {
		t.Errorf("mounts are left:\n%s", mounts)
	}

	// A purge leaves the data of a volume that is mounted.
	d.apply(podOf("user", claiming("disk"), mounting))
	d.attach("disk")
	d.awaitPod("user", "ready", ready)
	d.run("down", "--purge")
	d.expectIn("the data", string(must(os.ReadFile(filepath.Join(d.disks, "disk", "note")))), "kept")
}
