package oci

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/testhost"
)

func mounting(mounts ...runtime.Mount) func(*runtime.ContainerSpec) {
	return func(spec *runtime.ContainerSpec) { spec.Mounts = mounts }
}

// mountedVolume is a mount of its own, with the empty directories a and b.
func mountedVolume(t *testing.T) string {
	dir := t.TempDir()
	check(t, errors.Join(mount("tmpfs", dir, "tmpfs", 0, ""), os.Mkdir(dir+"/a", 0o755), os.Mkdir(dir+"/b", 0o755)))
	t.Cleanup(func() { check(t, unmount(dir)) })
	return dir
}

func TestPropagation(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		for mode, want := range map[corev1.MountPropagationMode][2]bool{"None": {}, "HostToContainer": {true, false}, "Bidirectional": {true, true}} {
			volume, pod := mountedVolume(t), newPod("sleep")
			pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
			c := n.start(pod, mounting(runtime.Mount{Source: volume, Target: "/data", Propagation: mode}))
			check(t, errors.Join(mount("tmpfs", volume+"/a", "tmpfs", 0, ""), os.WriteFile(volume+"/a/in", nil, 0o600)))
			_, code := n.exec(c, "mount /data/b then write /data/b/out x then cat /data/a/in")
			if got := [2]bool{code == 0, exists(volume + "/b/out")}; got != want {
				t.Errorf("%s: in and out are %v", mode, got)
			}
		}
		private := mountedVolume(t)
		check(t, mount("", private, "", unix.MS_PRIVATE, ""))
		expect(t, n.refusal(newPod(""), mounting(runtime.Mount{Source: private, Target: "/data", Propagation: "Bidirectional"})), "it is not a shared mount")
	})
}

func TestRecursiveReadOnly(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		volume, pod := mountedVolume(t), newPod("write /plain/a/file x then write /deep/a/file y")
		check(t, mount("tmpfs", volume+"/a", "tmpfs", 0, ""))
		c := n.start(pod, mounting(
			runtime.Mount{Source: volume, Target: "/plain", ReadOnly: true},
			runtime.Mount{Source: volume, Target: "/deep", ReadOnly: true, Recursive: true}))
		n.expectExit(c, 1, "Error")
		expect(t, n.logs(c, runtime.LogOptions{}), "/deep/a/file: read-only file system")
		check(t, n.RemoveSandbox(t.Context(), pod.UID))
		expect(t, read(t, volume+"/a/file"), "x") // The host's own mount has outlived the copy.
	})
}

func TestImageVolume(t *testing.T) {
	n := newNode(t)
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	check(t, errors.Join(w.WriteHeader(&tar.Header{Name: "out", Typeflag: tar.TypeSymlink, Linkname: "../../../etc"}), w.Close()))
	content, err := mutate.AppendLayers(testhost.Image(t), static.NewLayer(packed.Bytes(), types.DockerUncompressedLayer))
	check(t, err)
	name := testhost.Registry(t) + "/data:1"
	testhost.Push(t, name, content)
	data, err := n.PullImage(t.Context(), name, nil)
	check(t, err)

	c := n.start(newPod(waiting), mounting(
		runtime.Mount{Image: &data, Target: "/whole"}, runtime.Mount{Image: &data, Source: "out", Target: "/part"},
		runtime.Mount{Image: &n.image, Source: "etc/group", Target: "/file"}))
	expect(t, first(n.exec(c, "ls /whole then ls /part then cat /file then write /whole/tmp/x y")),
		"bin\netc\nout\ntmp\ngroup\npasswd\nroot:x:0:\n", "read-only file system")
	expect(t, n.refusal(newPod(""), mounting(runtime.Mount{Image: &data, Source: "out/hosts", Target: "/x"})), "no such path")
}
