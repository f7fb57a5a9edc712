package cri

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
)

// Version implements runtime.Runtime.
func (r *Runtime) Version() string { return r.scheme() + r.version.RuntimeVersion }

func (r *Runtime) scheme() string { return r.version.RuntimeName + "://" }

// Features implements runtime.Runtime.
func (r *Runtime) Features() runtime.Features { return r.features }

// learn asks the runtime how it is set up.
func (r *Runtime) learn(ctx context.Context) error {
	state, err := r.pods.Status(ctx, &api.StatusRequest{Verbose: true})
	if err != nil {
		return err
	}
	if fault := faultOf(state, api.RuntimeReady); fault != "" {
		return fmt.Errorf("it is not ready (%s): see its log", fault)
	}
	appArmor, _ := os.ReadFile("/sys/module/apparmor/parameters/enabled") // Unreadable counts as no.
	r.features = runtime.Features{AppArmor: bytes.HasPrefix(appArmor, []byte("Y")), StrictGroups: state.Features.GetSupplementalGroupsPolicy()}
	for _, handler := range state.RuntimeHandlers {
		r.features.Handlers = append(r.features.Handlers, corev1.NodeRuntimeHandler{Name: handler.Name, Features: &corev1.NodeRuntimeHandlerFeatures{
			RecursiveReadOnlyMounts: new(handler.Features.GetRecursiveReadOnlyMounts()), UserNamespaces: new(handler.Features.GetUserNamespaces()),
		}})
	}
	slices.SortFunc(r.features.Handlers, func(a, b corev1.NodeRuntimeHandler) int { return cmp.Compare(a.Name, b.Name) })

	disks, err := r.images.ImageFsInfo(ctx, &api.ImageFsInfoRequest{})
	if err != nil {
		return err
	}
	if r.imageDir = r.config.Dir; len(disks.ImageFilesystems) > 0 {
		for r.imageDir = disks.ImageFilesystems[0].FsId.GetMountpoint(); !exists(r.imageDir); {
			r.imageDir = filepath.Dir(r.imageDir)
		}
	}

	told, err := r.pods.RuntimeConfig(ctx, &api.RuntimeConfigRequest{})
	if err != nil && status.Code(err) != codes.Unimplemented {
		return err
	}
	systemd := configuredForSystemd(state.Info["config"])
	if linux := told.GetLinux(); linux != nil {
		systemd = linux.CgroupDriver == api.CgroupDriver_SYSTEMD
	}
	r.cgroups, err = openCgroups(r.config, systemd)
	return err
}

// configuredForSystemd reads the cgroup driver from the configuration that containerd shows,
// since before 2.0 it cannot be asked.
func configuredForSystemd(text string) bool {
	var config struct {
		Containerd struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ Options struct{ SystemdCgroup bool } }
		}
	}
	_ = json.Unmarshal([]byte(text), &config) // Without it, the driver is the default.
	return config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName].Options.SystemdCgroup
}

func faultOf(state *api.StatusResponse, kind string) string {
	for _, condition := range state.Status.GetConditions() {
		if condition.Type == kind && !condition.Status {
			return condition.Reason + ": " + condition.Message
		}
	}
	return ""
}

// CheckNetwork is not fatal to the node, since a Pod on the host's network may install the cure.
func (r *Runtime) CheckNetwork(ctx context.Context) error {
	state, err := r.pods.Status(ctx, &api.StatusRequest{})
	if err != nil {
		return err
	}
	if fault := faultOf(state, api.NetworkReady); fault != "" {
		return fmt.Errorf("network is not ready (%s): give %s a CNI configuration, usually in /etc/cni/net.d", fault, r.version.RuntimeName)
	}
	return nil
}

// A runtime ignores the fields that it does not know, so what follows must be checked here.

func (r *Runtime) checkUserNamespaces(handler string) error {
	if !slices.ContainsFunc(r.features.Handlers, func(h corev1.NodeRuntimeHandler) bool { return h.Name == handler && *h.Features.UserNamespaces }) {
		return fmt.Errorf("%s does not support user namespaces (hostUsers: false) with the handler %q", r.Version(), handler)
	}
	return nil
}

// checkImageVolume goes by version, as CRI has no word for this feature.
func (r *Runtime) checkImageVolume(subPath string) error {
	since, what := map[string]string{"containerd": "2.1", "cri-o": "1.31"}, "image volumes"
	if subPath != "" {
		since, what = map[string]string{"containerd": "2.2", "cri-o": "1.33"}, "a subPath in an image volume"
	}
	return r.require(what, since)
}

// checkCDI refuses devices that the runtime would leave out without a word.
func (r *Runtime) checkCDI() error {
	return r.require("CDI devices", map[string]string{"containerd": "1.7", "cri-o": "1.28"})
}

// require takes the first version of each runtime that has a feature.
func (r *Runtime) require(what string, since map[string]string) error {
	least, known := since[r.version.RuntimeName]
	if has, err := version.ParseGeneric(r.version.RuntimeVersion); !known || err != nil || has.LessThan(version.MustParseGeneric(least)) {
		return fmt.Errorf("%s does not support %s: use containerd %s, CRI-O %s or later", r.Version(), what, since["containerd"], since["cri-o"])
	}
	return nil
}
