// Package kubectl drives stock kubectl against a cluster with simulated nodes.
package kubectl

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/proa-project/proa"
)

// bin holds kubectl.
var bin string

func TestMain(m *testing.M) {
	bin = must(os.MkdirTemp("", "kubectl"))
	defer func() { _ = os.RemoveAll(bin) }()
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(bin, "kubectl"), "../../cmd/proa-kubectl")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	must(0, build.Run())
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Since kubectl waits on wall time, so does the cluster, and scripts wait with `kubectl wait`.
func TestKubectl(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"needs": func(ts *testscript.TestScript, _ bool, args []string) {
			path, err := exec.LookPath(args[0])
			if err != nil && os.Getenv("CI") == "" {
				ts.Value("t").(testscript.T).Skip(err)
			}
			ts.Check(err)
			ts.Setenv("PATH", bin+string(os.PathListSeparator)+filepath.Dir(path))
		}},
		Setup: func(env *testscript.Env) error {
			cluster, err := proa.Start(t.Context(), proa.Options{SimNodes: 2})
			if err != nil {
				return err
			}
			env.Defer(func() { _ = cluster.Close() })
			env.Values["t"] = env.T()
			env.Setenv("PATH", bin)
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("KUBECONFIG", filepath.Join(env.WorkDir, "kubeconfig"))
			return os.WriteFile(env.Getenv("KUBECONFIG"), cluster.Kubeconfig(), 0o600)
		},
	})
}
