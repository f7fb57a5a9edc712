//go:build guest

package v2

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPodsShareAnNFSExport(t *testing.T) {
	const export = "/srv/share"
	write(t, export+"/greeting", "hello")
	write(t, "/etc/exports", export+" 127.0.0.1(rw,no_root_squash,no_subtree_check,fsid=0)\n")
	write(t, "/etc/nfs.conf.d/quick.conf", "[nfsd]\ngrace-time=10\nlease-time=10\n")
	run(t, "systemctl", "restart", "nfs-server")
	s := install(t, "")
	t.Cleanup(func() { _ = exec.Command("systemctl", "stop", "proa", "nfs-server").Run() }) // The next test starts Proa anew.

	spec := func(args, more string) string {
		return "{terminationGracePeriodSeconds: 1, restartPolicy: Never, volumes: [{name: v, nfs: {server: 127.0.0.1, path: /" + more + "}}], " +
			"containers: [{name: app, image: " + image + ", args: [" + args + "], volumeMounts: [{name: v, mountPath: /v}]}]}"
	}
	s.start("writer", spec("cat, /v/greeting, then, write, /v/note, written, then, sleep", ""))
	eventually(t, "the note on the server", func() bool {
		text, _ := os.ReadFile(filepath.Join(export, "note"))
		return string(text) == "written"
	})
	s.start("reader", spec("sleep, 20s, then, cat, /v/note, then, write, /v/note, spoilt", ", readOnly: true"))
	s.await("reader", "failed", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	logs, err := s.CoreV1().Pods("default").GetLogs("reader", &corev1.PodLogOptions{}).DoRaw(t.Context())
	if check(t, err); !strings.Contains(string(logs), "written") || !strings.Contains(string(logs), "read-only file system") {
		t.Errorf("the reader said %q", logs)
	}

	check(t, s.CoreV1().Pods("default").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	eventually(t, "the share unmounted", func() bool { return !strings.Contains(run(t, "cat", "/proc/mounts"), " nfs4 ") })
	_, err = os.Stat(filepath.Join(export, "note"))
	check(t, err)
}
