package admission

import (
	"fmt"
	"slices"

	"github.com/proa-project/proa/internal/quota"
)

// The names of the plugins that users set up through the API.
const (
	MutatingPolicies   = "MutatingAdmissionPolicy"
	MutatingWebhooks   = "MutatingAdmissionWebhook"
	ValidatingPolicies = "ValidatingAdmissionPolicy"
	ValidatingWebhooks = "ValidatingAdmissionWebhook"
)

// Configured makes one plugin of those four. builtin are the plugins that come before it.
type Configured func(builtin []Plugin, enabled func(name string) bool) Plugin

// Guards are the steps that have packages of their own.
type Guards struct {
	// NodeRestriction runs in the mutating phase, as upstream's does.
	NodeRestriction Step
	// Escalation validates, and cannot be disabled.
	Escalation Step
	// AddOn stands in for the webhooks of add-ons that are built in.
	AddOn Plugin
}

// named is a plugin with upstream's name for it. One without a name cannot be disabled.
type named struct {
	name string
	Plugin
}

// Chain returns the enabled plugins, in upstream's order.
func Chain(o Options, configured Configured, guards Guards) ([]Plugin, error) {
	security, err := loadPodSecurity(o.configFile)
	if err != nil {
		return nil, fmt.Errorf("--admission-control-config-file %s: %w", o.configFile, err)
	}
	builtin := []named{
		{"", Plugin{Mutate: nameRequester, Validate: guards.Escalation}},
		{"NamespaceLifecycle", Plugin{Mutate: namespaceLifecycle}},
		{"LimitRanger", Plugin{Mutate: applyLimitDefaults, Validate: enforceLimitRanges}},
		{"ServiceAccount", Plugin{Mutate: applyServiceAccount, Validate: checkServiceAccount}},
		{"NodeRestriction", Plugin{Mutate: guards.NodeRestriction}},
		{"TaintNodesByCondition", Plugin{Mutate: taintNewNode}},
		{"PodSecurity", Plugin{Validate: security.validate}},
		{"Priority", Plugin{Mutate: resolvePriority, Validate: keepOneDefaultPriority}},
		{"DefaultTolerationSeconds", Plugin{Mutate: defaultTolerations(o.notReadySeconds, o.unreachableSeconds)}},
		{"DefaultStorageClass", Plugin{Mutate: defaultStorageClass}},
		{"StorageObjectInUseProtection", Plugin{Mutate: protectStorage}},
		{"PersistentVolumeClaimResize", Plugin{Validate: checkClaimResize}},
		{"RuntimeClass", Plugin{Mutate: applyRuntimeClass, Validate: checkOverhead}},
		{"CertificateApproval", Plugin{Validate: checkApprover}},
		{"CertificateSigning", Plugin{Validate: checkSigner}},
		{"CertificateSubjectRestriction", Plugin{Validate: checkSubject}},
		{"DefaultIngressClass", Plugin{Mutate: defaultIngressClass}},
		{"PodTopologyLabels", Plugin{Mutate: copyTopologyLabels}},
		{"", guards.AddOn},
		{"", Plugin{Validate: guardDevices}},
		{"", Plugin{Validate: warnOfGaps}},
		{"", Plugin{Validate: warnOfIdleness}},
	}
	known := []string{MutatingPolicies, MutatingWebhooks, ValidatingPolicies, ValidatingWebhooks, "ResourceQuota"}
	var chain []Plugin
	for _, each := range builtin {
		if each.name != "" {
			known = append(known, each.name)
		}
		if o.enabled(each.name) {
			chain = append(chain, each.Plugin)
		}
	}
	if err := o.checkNames(known); err != nil {
		return nil, err
	}
	chain = append(chain, configured(slices.Clip(chain), o.enabled))
	if o.enabled("ResourceQuota") {
		chain = append(chain, Plugin{Validate: billQuotas(quota.NewLedger())})
	}
	return chain, nil
}
