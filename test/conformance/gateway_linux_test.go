// Package conformance runs other projects' conformance suites against the proa program. It is a
// module of its own, so that what the suites need stays out of Proa's dependencies.
package conformance

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/conformance"
	reports "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/testhost"
)

// The suite's images cannot be pulled on a private host, so its echo server is built from
// source under each name. It also stands in for CoreDNS, which must be running for the suite
// to start but is asked nothing outside the tests of UDPRoute.
var images = []string{
	"registry.k8s.io/gateway-api/echo-basic:v1.5.1",
	"registry.k8s.io/gateway-api/echo-basic:v1.6.0-dev.2",
	"registry.k8s.io/gateway-api/echo-basic:v1.6.0-dev.3",
	"registry.k8s.io/coredns/coredns:v1.12.2",
}

func TestMain(m *testing.M) { testhost.Main(m) }

// TestGatewayAPI runs every test of the features that the GatewayClass proa says it has.
func TestGatewayAPI(t *testing.T) {
	testhost.Require(t)
	dir := t.TempDir()
	t.Setenv("CGO_ENABLED", "0")
	t.Setenv("PROA_DATA_DIR", filepath.Join(dir, "data"))
	t.Setenv("KUBECONFIG", filepath.Join(dir, "data", "kubeconfig"))
	proa := testhost.Prebuilt("proa")
	if proa == "" {
		proa = filepath.Join(dir, "proa")
		run(t, "go", "build", "-C", "../..", "-o", proa, "./cmd/proa")
	}
	archive := echoArchive(t, dir)
	run(t, proa, "up", "--detach", "--port", "0", "--load-balancer-range", "10.97.0.0/24")
	t.Cleanup(func() {
		if log, _ := os.ReadFile(filepath.Join(dir, "data", "proa.log")); t.Failed() {
			t.Logf("Proa's log:\n%s", log)
		}
		run(t, proa, "down", "--purge")
	})
	run(t, proa, "image", "load", archive)

	options := conformance.DefaultOptions(t)
	installDefinitions(t, options.Client)
	options.GatewayClassName, options.CleanupBaseResources = "proa", false
	address := func(text string) []gatewayv1.GatewaySpecAddress {
		return []gatewayv1.GatewaySpecAddress{{Type: new(gatewayv1.IPAddressType), Value: text}}
	}
	options.UsableNetworkAddresses, options.UnusableNetworkAddresses = address("10.97.0.200"), address("203.0.113.1")
	require.Eventually(t, func() bool {
		var class gatewayv1.GatewayClass
		return options.Client.Get(t.Context(), client.ObjectKey{Name: "proa"}, &class) == nil && len(class.Status.SupportedFeatures) > 0
	}, time.Minute, 50*time.Millisecond, "the GatewayClass proa never listed its features")

	options.ConformanceProfiles = []suite.ConformanceProfileName{suite.GatewayHTTPConformanceProfileName, suite.GatewayGRPCConformanceProfileName}
	options.ManifestFS = []fs.FS{&conformance.Manifests}
	all, err := suite.NewConformanceTestSuite(options)
	require.NoError(t, err)
	// Some of the tests run in parallel, after this function has returned.
	t.Cleanup(func() {
		report, err := all.Report()
		require.NoError(t, err)
		require.Len(t, report.ProfileReports, 2)
		for _, profile := range report.ProfileReports {
			t.Logf("profile %s: core %+v, extended %+v", profile.Name, profile.Core.Statistics, profile.Extended.Statistics)
			require.Equal(t, reports.Success, profile.Core.Result, profile.Summary)
		}
	})
	all.Setup(t, tests.ConformanceTests)
	require.NoError(t, all.Run(t, tests.ConformanceTests))
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var problems bytes.Buffer
	command := exec.Command(program, args...)
	command.Stderr = &problems
	output, err := command.Output()
	require.NoError(t, err, "%s %v: %s", program, args, &problems)
	return strings.TrimSpace(string(output))
}

// installDefinitions installs the kinds of the standard channel.
func installDefinitions(t *testing.T, c client.Client) {
	module := run(t, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api")
	files, err := filepath.Glob(filepath.Join(module, "config", "crd", "standard", "*.yaml"))
	require.NoError(t, err)
	for _, file := range files {
		if strings.Contains(filepath.Base(file), "_vap_") {
			continue
		}
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		var definition apiextensionsv1.CustomResourceDefinition
		require.NoError(t, yaml.Unmarshal(text, &definition))
		require.NoError(t, c.Create(t.Context(), &definition), file)
	}
}

func echoArchive(t *testing.T, dir string) string {
	path := filepath.Join(dir, "echo")
	run(t, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "sigs.k8s.io/gateway-api/conformance/echo-basic")
	program, err := os.ReadFile(path)
	require.NoError(t, err)
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	require.NoError(t, w.WriteHeader(&tar.Header{Name: "echo", Mode: 0o755, Size: int64(len(program))}))
	_, err = w.Write(program)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(packed.Bytes())), nil
	}, tarball.WithCompressedCaching)
	require.NoError(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Entrypoint: []string{"/echo"}},
	})
	require.NoError(t, err)
	image, err = mutate.AppendLayers(image, layer)
	require.NoError(t, err)
	named := map[name.Reference]v1.Image{}
	for _, each := range images {
		ref, err := name.ParseReference(each)
		require.NoError(t, err)
		named[ref] = image
	}
	archive := path + ".tar"
	require.NoError(t, tarball.MultiRefWriteToFile(archive, named))
	return archive
}
