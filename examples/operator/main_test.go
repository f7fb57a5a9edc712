package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	m.Run()
}

// useProa does KUBEBUILDER_ASSETS=$(proa envtest), with a Proa built from this checkout.
func useProa(t *testing.T) {
	dir := t.TempDir()
	build := exec.Command("go", "build", "-o", dir, "github.com/proa-project/proa/cmd/proa")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	check(t, build.Run())
	proa := exec.Command(filepath.Join(dir, "proa"), "envtest")
	proa.Env, proa.Stderr = []string{"HOME=" + dir}, os.Stderr
	assets, err := proa.Output()
	check(t, err)
	t.Setenv("KUBEBUILDER_ASSETS", strings.TrimSpace(string(assets)))
}
