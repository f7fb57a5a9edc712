package admission

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Options are the flags. The zero value asks for every default.
type Options struct {
	enable, disable []string
	configFile      string
	// These are nil until their flags are declared.
	notReadySeconds, unreachableSeconds *int64
}

// AddFlags declares them.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.enable, "enable-admission-plugins", nil, "admission plugins to run besides the default ones")
	flags.StringSliceVar(&o.disable, "disable-admission-plugins", nil, "default admission plugins to leave out")
	flags.StringVar(&o.configFile, "admission-control-config-file", "", "AdmissionConfiguration `file` with Pod Security's defaults and exemptions")
	o.notReadySeconds = flags.Int64("default-not-ready-toleration-seconds", defaultTolerationSeconds, "how long Pods tolerate a node that is not ready, unless they say")
	o.unreachableSeconds = flags.Int64("default-unreachable-toleration-seconds", defaultTolerationSeconds, "how long Pods tolerate an unreachable node, unless they say")
}

// absentPlugins are upstream's plugins that Proa lacks. Disabling one is no error.
var absentPlugins = []string{
	"AlwaysAdmit", "AlwaysDeny", "AlwaysPullImages", "ClusterTrustBundleAttest", "DenyServiceExternalIPs", "EventRateLimit",
	"ExtendedResourceToleration", "ImagePolicyWebhook", "LimitPodHardAntiAffinityTopology", "NamespaceAutoProvision",
	"NamespaceExists", "NodeDeclaredFeatureValidator", "OwnerReferencesPermissionEnforcement", "PodGroupProtection",
	"PodNodeSelector", "PodResizeValidator", "PodTolerationRestriction",
}

func (o *Options) checkNames(known []string) error {
	choices := strings.Join(slices.Sorted(slices.Values(known)), ", ")
	for _, name := range o.disable {
		if !slices.Contains(known, name) && !slices.Contains(absentPlugins, name) {
			return fmt.Errorf("--disable-admission-plugins: Proa has no plugin %q: choose from %s", name, choices)
		}
	}
	for _, name := range o.enable {
		if !slices.Contains(known, name) {
			return fmt.Errorf("--enable-admission-plugins: Proa has no plugin %q: choose from %s", name, choices)
		}
		if !o.enabled(name) {
			return fmt.Errorf("%s is in both --enable-admission-plugins and --disable-admission-plugins", name)
		}
	}
	return nil
}

func (o *Options) enabled(name string) bool { return !slices.Contains(o.disable, name) }
