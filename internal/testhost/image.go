package testhost

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Tests start in their package's directory, from which `go build` finds the module. They
// may leave it later.
var startDir, _ = os.Getwd()

var built = sync.OnceValues(build)

// Image returns the test image. Its entrypoint is /bin/app (see ./app), and its default
// arguments make that serve HTTP on port 8080. It has the users root and app (1000).
func Image(t testing.TB) v1.Image {
	t.Helper()
	image, err := built()
	if err != nil {
		t.Fatalf("build the test image: %v", err)
	}
	return image
}

// Archive saves the test image under the given names as `docker save` would, and returns
// the file's path.
func Archive(t testing.TB, names ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "image.tar")
	if err := WriteArchive(path, names...); err != nil {
		t.Fatal(err)
	}
	return path
}

// WriteArchive is Archive outside a test. The program must have started within the module.
func WriteArchive(path string, names ...string) error {
	image, err := built()
	if err != nil {
		return fmt.Errorf("build the test image: %w", err)
	}
	images := map[name.Reference]v1.Image{}
	for _, n := range names {
		ref, err := name.ParseReference(n)
		if err != nil {
			return err
		}
		images[ref] = image
	}
	return tarball.MultiRefWriteToFile(path, images)
}

// Registry starts an empty registry on loopback for the length of the test, and returns
// its host and port.
func Registry(t testing.TB) string {
	t.Helper()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// PrivateRegistry is a Registry that serves only pulls with the given login. It shows, at the
// address private, what has been pushed to the address open.
func PrivateRegistry(t testing.TB, username, password string) (private, open string) {
	t.Helper()
	open = Registry(t)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: open})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if u, p, _ := r.BasicAuth(); u != username || p != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), open
}

// Push uploads an image under a name such as Registry(t)+"/app:1".
func Push(t testing.TB, imageName string, image v1.Image) {
	t.Helper()
	if err := remote.Write(reference(t, imageName), image); err != nil {
		t.Fatal(err)
	}
}

func reference(t testing.TB, imageName string) name.Reference {
	t.Helper()
	ref, err := name.ParseReference(imageName)
	if err != nil {
		t.Fatal(err)
	}
	return ref
}

func build() (v1.Image, error) {
	program, err := compile("app")
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, file := range []struct {
		name string
		mode int64
		body string
	}{
		{"bin/", 0o755, ""},
		{"bin/app", 0o755, string(program)},
		{"etc/", 0o755, ""},
		{"etc/passwd", 0o644, "root:x:0:0::/root:/bin/app\napp:x:1000:1000::/home/app:/bin/app\n"},
		{"etc/group", 0o644, "root:x:0:\napp:x:1000:\nstaff:x:50:app\n"},
		{"tmp/", 0o1777, ""},
	} {
		if err := w.WriteHeader(&tar.Header{Name: file.name, Mode: file.mode, Size: int64(len(file.body))}); err != nil {
			return nil, err
		}
		if _, err := io.WriteString(w, file.body); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(packed.Bytes())), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/bin/app"}, Cmd: []string{"serve"}, Env: []string{"PATH=/bin"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func compile(name string) (program []byte, err error) {
	if path := Prebuilt(name); path != "" {
		return os.ReadFile(path)
	}
	dir, err := os.MkdirTemp("", "proa-test-app")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	path := filepath.Join(dir, name)
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "github.com/proa-project/proa/internal/testhost/"+name)
	cmd.Dir = startDir
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOFLAGS=-tags=grpcnotrace")
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	return os.ReadFile(path)
}
