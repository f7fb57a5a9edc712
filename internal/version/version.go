// Package version says which Proa this is, and which Kubernetes it stands for.
package version

import (
	"runtime"
	"runtime/debug"

	"k8s.io/apimachinery/pkg/version"
)

// Kubernetes is the release whose API Proa serves, marked as Proa's.
const Kubernetes = "v1.36.0+proa"

const module = "github.com/proa-project/proa"

// Proa returns the version of the module that this program was built from.
func Proa() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&build.Main}, build.Deps...) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}

// Info is the answer to /version.
func Info() version.Info {
	return version.Info{
		Major: "1", Minor: "36", GitVersion: Kubernetes,
		GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
}
