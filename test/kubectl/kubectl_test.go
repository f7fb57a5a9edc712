// Package kubectl drives stock kubectl against a cluster with simulated nodes. Since kubectl
// lives on wall time, so does the cluster, and scripts wait with `kubectl wait`.
package kubectl

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/proa-project/proa"
)

func TestKubectl(t *testing.T) {
	bin := t.TempDir()
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(bin, "kubectl"), "../../cmd/proa-kubectl")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			cluster, err := proa.Start(t.Context(), proa.Options{SimNodes: 2})
			if err != nil {
				return err
			}
			env.Defer(func() { _ = cluster.Close() })
			env.Setenv("PATH", bin)
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("KUBECONFIG", filepath.Join(env.WorkDir, "kubeconfig"))
			return os.WriteFile(env.Getenv("KUBECONFIG"), cluster.Kubeconfig(), 0o600)
		},
	})
}
