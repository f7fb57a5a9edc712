package admission

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	standards "k8s.io/pod-security-admission/api"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/configfile"
)

// configuration is upstream's AdmissionConfiguration.
type configuration struct {
	metav1.TypeMeta `json:",inline"`
	Plugins         []struct {
		Name          string           `json:"name"`
		Path          string           `json:"path"`
		Configuration *json.RawMessage `json:"configuration"`
	} `json:"plugins"`
}

// podSecurityConfiguration is upstream's too.
type podSecurityConfiguration struct {
	metav1.TypeMeta `json:",inline"`
	Defaults        struct {
		Enforce        string `json:"enforce"`
		EnforceVersion string `json:"enforce-version"`
		Audit          string `json:"audit"`
		AuditVersion   string `json:"audit-version"`
		Warn           string `json:"warn"`
		WarnVersion    string `json:"warn-version"`
	} `json:"defaults"`
	Exemptions exemptions `json:"exemptions"`
}

// loadPodSecurity reads an AdmissionConfiguration. Without one, everything is privileged.
func loadPodSecurity(path string) (*podSecurity, error) {
	plugin, err := (&podSecurityConfiguration{}).plugin()
	if path == "" {
		return plugin, err
	}
	var file configuration
	if err := configfile.Read(path, &file, "AdmissionConfiguration", "apiserver.config.k8s.io/v1", "apiserver.k8s.io/v1alpha1"); err != nil {
		return nil, err
	}
	for i, entry := range file.Plugins {
		at, data := fmt.Sprintf("plugins[%d].configuration", i), []byte(ptr.Deref(entry.Configuration, nil))
		// A setting that was dropped in silence could leave a cluster more open than its owner thinks.
		if entry.Name != "PodSecurity" {
			return nil, fmt.Errorf("plugins[%d].name: Proa can configure only PodSecurity, not %q", i, entry.Name)
		}
		if i > 0 {
			return nil, fmt.Errorf("plugins[%d].name: PodSecurity is configured twice", i)
		}
		if (len(data) == 0) == (entry.Path == "") {
			return nil, fmt.Errorf("plugins[%d]: it needs either configuration or path", i)
		}
		if entry.Path != "" {
			if at = entry.Path; !filepath.IsAbs(at) {
				at = filepath.Join(filepath.Dir(path), at)
			}
			if data, err = os.ReadFile(at); err != nil {
				return nil, fmt.Errorf("plugins[%d].path: %w", i, err)
			}
		}
		if plugin, err = parsePodSecurity(data); err != nil {
			return nil, fmt.Errorf("%s: %w", at, err)
		}
	}
	return plugin, nil
}

func parsePodSecurity(data []byte) (*podSecurity, error) {
	const group = "pod-security.admission.config.k8s.io/"
	var c podSecurityConfiguration
	if err := configfile.Decode(data, &c, "PodSecurityConfiguration", group+"v1", group+"v1beta1", group+"v1alpha1"); err != nil {
		return nil, err
	}
	return c.plugin()
}

func (c *podSecurityConfiguration) plugin() (*podSecurity, error) {
	var mistakes []error
	parse := func(mode, level, version string) (parsed standards.LevelVersion) {
		var err error
		if parsed.Level, err = standards.ParseLevel(cmp.Or(level, string(standards.LevelPrivileged))); err != nil {
			mistakes = append(mistakes, field.Invalid(field.NewPath("defaults", mode), level, err.Error()))
		}
		if parsed.Version, err = standards.ParseVersion(cmp.Or(version, standards.VersionLatest)); err != nil {
			mistakes = append(mistakes, field.Invalid(field.NewPath("defaults", mode+"-version"), version, err.Error()))
		}
		return parsed
	}
	checkNames := func(list string, names []string, problems func(string) []string) {
		for i, name := range names {
			for _, problem := range problems(name) {
				mistakes = append(mistakes, field.Invalid(field.NewPath("exemptions", list).Index(i), name, problem))
			}
		}
	}
	d := c.Defaults
	defaults := standards.Policy{
		Enforce: parse("enforce", d.Enforce, d.EnforceVersion), Audit: parse("audit", d.Audit, d.AuditVersion), Warn: parse("warn", d.Warn, d.WarnVersion),
	}
	checkNames("namespaces", c.Exemptions.Namespaces, validation.IsDNS1123Label)
	checkNames("runtimeClasses", c.Exemptions.RuntimeClasses, validation.IsDNS1123Subdomain)
	if i := slices.Index(c.Exemptions.Usernames, ""); i >= 0 {
		mistakes = append(mistakes, field.Required(field.NewPath("exemptions", "usernames").Index(i), ""))
	}
	return &podSecurity{defaults, c.Exemptions}, errors.Join(mistakes...)
}
