package real

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/testhost"
)

// oddImage is the test image with the volumes /data and /new, and a layer that lists no parents.
func oddImage(t *testing.T, tag string) (archive string) {
	image := testhost.Image(t)
	for _, entries := range [][]tar.Header{
		{{Name: "shared/", Typeflag: tar.TypeDir, Mode: 0o1777}, {Name: "data/", Typeflag: tar.TypeDir, Mode: 0o700, Uid: 1000}},
		{{Name: "shared/a", Mode: 0o644}, {Name: "data/seed", Mode: 0o644}},
	} {
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		for _, entry := range entries {
			must(0, w.WriteHeader(&entry))
		}
		must(0, w.Close())
		image = must(mutate.AppendLayers(image, must(tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(packed.Bytes())), nil
		}))))
	}
	config := must(image.ConfigFile()).Config
	config.Volumes, archive = map[string]struct{}{"/data": {}, "/new": {}}, filepath.Join(t.TempDir(), "odd.tar")
	must(0, tarball.WriteToFile(archive, must(name.NewTag(tag)), must(mutate.Config(image, config))))
	return archive
}

func TestWhatManifestsAndImagesRelyOn(t *testing.T) {
	const odd = "images.test/odd:1"
	c := realCluster(t)
	c.run("image", "load", oddImage(t, odd))
	pod := func(name, containers string) string {
		return "apiVersion: v1\nkind: Pod\nmetadata: {name: " + name + "}\nspec: {restartPolicy: Never, containers: [" + containers + "]}"
	}
	app := func(more string) string { return "{name: app, image: " + odd + ", args: [sleep], " + more + "}" }
	secret := func(key string) string {
		return "env: [{name: V, valueFrom: {secretKeyRef: {name: s, key: " + key + "}}}]"
	}
	c.apply("apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {plain: hush-hush, nul: \"a\\0b\"}")

	t.Run("layers and volumes", func(t *testing.T) {
		c := c.in(t)
		c.start(pod("user", app("securityContext: {runAsUser: 1000}")), pod("locked", app("securityContext: {readOnlyRootFilesystem: true}")))
		c.sees("user", "write /shared/b x then write /data/b x then ls /data", "b seed")
		c.sees("locked", "write /data/b x then write /new/c x then ls /data then ls /new", "b c seed")
		if output, err := c.exec("locked", "write", "/shared/b", "x"); err == nil {
			t.Errorf("its root is writable: %s", output)
		}
	})

	t.Run("probes", func(t *testing.T) {
		c := c.in(t)
		c.start(pod("expanded", app(`env: [{name: F, value: /data/seed}], readinessProbe: {exec: {command: [/bin/app, cat, "$(F)"]}, timeoutSeconds: 10}`)))
		for name, probe := range map[string]string{"no-program": "exec: {command: [/nope]}", "no-port": "httpGet: {port: nope}"} {
			c.start(pod(name, app("livenessProbe: {"+probe+", periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 10}")))
			c.warned(name, "Unhealthy", "Liveness probe errored")
			c.sees(name, "echo alive", "alive")
		}
	})

	t.Run("variables", func(t *testing.T) {
		c := c.in(t)
		c.start(pod("secretive", app(secret("plain"))))
		c.execUntil("secretive", func(output string) bool { return strings.Contains(output, "V=hush-hush") }, "env")
		c.check(filepath.WalkDir(filepath.Join(c.dir, "runtime"), func(path string, entry fs.DirEntry, _ error) error {
			var disk unix.Statfs_t
			if unix.Statfs(path, &disk) == nil && (disk.Type == unix.TMPFS_MAGIC || disk.Type == unix.OVERLAYFS_SUPER_MAGIC) && entry.IsDir() {
				return fs.SkipDir
			}
			if entry.Type().IsRegular() {
				if data, _ := os.ReadFile(path); bytes.Contains(data, []byte("hush-hush")) {
					t.Errorf("the Secret is in %s", path)
				}
			}
			return nil
		}))
		c.apply(pod("nul", app(secret("nul"))))
		c.awaitPod("nul", "refused", func(pod *corev1.Pod) bool { return strings.Contains(strings.ToLower(pod.Status.String()), "nul byte") })
	})

	t.Run("termination messages", func(t *testing.T) {
		c := c.in(t)
		var containers []string
		for i := range 6 {
			containers = append(containers, fmt.Sprintf("{name: c%d, image: %s, args: [write, /dev/termination-log, %s]}", i, odd, strings.Repeat("x", 4000)))
		}
		c.apply(pod("wordy", strings.Join(containers, ", ")))
		for _, status := range c.awaitPod("wordy", "done", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded }).Status.ContainerStatuses {
			if size := len(status.State.Terminated.Message); size != 2048 {
				t.Errorf("a message has %d bytes", size)
			}
		}
	})
}
