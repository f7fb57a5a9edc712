package kubeletconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/proa-project/proa/internal/configfile"
	"github.com/proa-project/proa/internal/runtime"
)

// file has the fields that Proa acts on.
type file struct {
	Kind       string `json:"kind"`
	APIVersion string `json:"apiVersion"`

	ContainerRuntimeEndpoint string         `json:"containerRuntimeEndpoint"`
	StaticPodPath            string         `json:"staticPodPath"`
	ResolvConf               string         `json:"resolvConf"`
	MaxPods                  int64          `json:"maxPods"`
	RegisterWithTaints       []corev1.Taint `json:"registerWithTaints"`
	AllowedUnsafeSysctls     []string       `json:"allowedUnsafeSysctls"`
	SeccompDefault           bool           `json:"seccompDefault"`
	CrashLoopBackOff         struct {
		MaxContainerRestartPeriod metav1.Duration `json:"maxContainerRestartPeriod"`
	} `json:"crashLoopBackOff"`

	PodLogsDir           string            `json:"podLogsDir"`
	ContainerLogMaxSize  resource.Quantity `json:"containerLogMaxSize"`
	ContainerLogMaxFiles int               `json:"containerLogMaxFiles"`

	ImageMinimumGCAge           metav1.Duration `json:"imageMinimumGCAge"`
	ImageMaximumGCAge           metav1.Duration `json:"imageMaximumGCAge"`
	ImageGCHighThresholdPercent int             `json:"imageGCHighThresholdPercent"`
	ImageGCLowThresholdPercent  int             `json:"imageGCLowThresholdPercent"`
	ImageVerification           string          `json:"imagePullCredentialsVerificationPolicy"`
	ImageAllowlist              []string        `json:"preloadedImagesVerificationAllowlist"`

	SystemReserved         corev1.ResourceList `json:"systemReserved"`
	KubeReserved           corev1.ResourceList `json:"kubeReserved"`
	ReservedSystemCPUs     string              `json:"reservedSystemCPUs"`
	EnforceNodeAllocatable []string            `json:"enforceNodeAllocatable"`
	CPUManagerPolicy       string              `json:"cpuManagerPolicy"`
	CPUCFSQuota            bool                `json:"cpuCFSQuota"`
	CPUCFSQuotaPeriod      metav1.Duration     `json:"cpuCFSQuotaPeriod"`
	PodPidsLimit           int64               `json:"podPidsLimit"`
	SingleProcessOOMKill   bool                `json:"singleProcessOOMKill"`
	MemorySwap             struct {
		SwapBehavior string `json:"swapBehavior"`
	} `json:"memorySwap"`

	EvictionHard                     map[string]string          `json:"evictionHard"`
	EvictionSoft                     map[string]string          `json:"evictionSoft"`
	EvictionSoftGracePeriod          map[string]metav1.Duration `json:"evictionSoftGracePeriod"`
	EvictionMinimumReclaim           map[string]string          `json:"evictionMinimumReclaim"`
	EvictionPressureTransitionPeriod metav1.Duration            `json:"evictionPressureTransitionPeriod"`
	EvictionMaxPodGracePeriod        int64                      `json:"evictionMaxPodGracePeriod"`
	MergeDefaultEvictionSettings     bool                       `json:"mergeDefaultEvictionSettings"`

	ShutdownGracePeriod              metav1.Duration `json:"shutdownGracePeriod"`
	ShutdownGracePeriodCriticalPods  metav1.Duration `json:"shutdownGracePeriodCriticalPods"`
	ShutdownGracePeriodByPodPriority []ShutdownStage `json:"shutdownGracePeriodByPodPriority"`
}

func defaultFile() *file {
	return &file{
		ResolvConf: "/etc/resolv.conf", CPUCFSQuota: true, EnforceNodeAllocatable: []string{"pods"},
		ImageGCHighThresholdPercent: 85, ImageGCLowThresholdPercent: 80,
	}
}

// fill gives their defaults to the fields for which zero means unset, as tools write them.
func (f *file) fill() {
	usual := runtime.DefaultSettings()
	for field, otherwise := range map[*metav1.Duration]time.Duration{
		&f.CrashLoopBackOff.MaxContainerRestartPeriod: longestRestartPeriod, &f.ImageMinimumGCAge: 2 * time.Minute,
		&f.CPUCFSQuotaPeriod: usual.CPUPeriod, &f.EvictionPressureTransitionPeriod: 5 * time.Minute,
	} {
		field.Duration = cmp.Or(field.Duration, otherwise)
	}
	if f.ContainerLogMaxSize.IsZero() {
		f.ContainerLogMaxSize.Set(usual.LogMaxBytes)
	}
	f.MaxPods, f.ContainerLogMaxFiles = cmp.Or(f.MaxPods, 110), cmp.Or(f.ContainerLogMaxFiles, usual.LogMaxFiles)
	f.PodLogsDir, f.ImageVerification = cmp.Or(f.PodLogsDir, usual.LogDir), cmp.Or(f.ImageVerification, verifications[0])
	f.CPUManagerPolicy, f.MemorySwap.SwapBehavior = cmp.Or(f.CPUManagerPolicy, "none"), cmp.Or(f.MemorySwap.SwapBehavior, "NoSwap")
}

// FromFlag is Read for --kubelet-config. It warns of what is ignored, and returns nil for no file.
func FromFlag(path string, log *slog.Logger) (*Settings, error) {
	if path == "" {
		return nil, nil
	}
	settings, ignored, err := Read(path)
	if err != nil {
		return nil, fmt.Errorf("--kubelet-config %s: %w", path, err)
	}
	if len(ignored) > 0 {
		log.Warn("Proa does not act on some fields of the kubelet's configuration", "fields", strings.Join(ignored, ", "))
	}
	return settings, nil
}

// Read returns the settings in a file, and in order the names of the fields that Proa does not act on.
func Read(path string) (settings *Settings, ignored []string, err error) {
	var fields map[string]json.RawMessage
	if err := configfile.Read(path, &fields, "KubeletConfiguration", "kubelet.config.k8s.io/v1beta1"); err != nil {
		return nil, nil, err
	}
	var known []string
	for field := range reflect.TypeFor[file]().Fields() {
		known = append(known, field.Tag.Get("json"))
	}
	f := defaultFile()
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(known, name) {
			ignored = append(ignored, name)
			continue
		}
		// One field at a time, since not every decoder says which it was reading.
		lapses, err := strictjson.UnmarshalStrict(slices.Concat([]byte(`{"`+name+`":`), fields[name], []byte("}")), f)
		if err := errors.Join(append(lapses, err)...); err != nil {
			return nil, nil, errors.New(name + ": " + strings.TrimPrefix(err.Error(), "json: "))
		}
	}
	for _, relative := range []*string{&f.StaticPodPath, &f.ResolvConf, &f.PodLogsDir} {
		if *relative != "" && !filepath.IsAbs(*relative) {
			if *relative, err = filepath.Abs(filepath.Join(filepath.Dir(path), *relative)); err != nil {
				return nil, nil, err
			}
		}
	}
	settings, err = f.settings()
	return settings, ignored, err
}
