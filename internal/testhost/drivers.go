package testhost

import (
	_ "embed" // for the manifest
	"os"
	"path/filepath"
	"sync"
	"testing"
)

//go:embed driver/drivers.yaml
var driversManifest string

var driver = sync.OnceValues(func() ([]byte, error) { return compile("driver") })

// Drivers returns a manifest that runs the three of ./driver on a node, in some image. The CSI
// driver keeps its volumes in the directory disks.
func Drivers(t testing.TB, node, image string) (manifest, disks string) {
	t.Helper()
	values := map[string]string{"NODE": node, "IMAGE": image, "DRIVER": filepath.Join(t.TempDir(), "driver"), "DISKS": t.TempDir()}
	program, err := driver()
	if err == nil {
		err = os.WriteFile(values["DRIVER"], program, 0o755)
	}
	if err != nil {
		t.Fatalf("build the test drivers: %v", err)
	}
	return os.Expand(driversManifest, func(name string) string { return values[name] }), values["DISKS"]
}
