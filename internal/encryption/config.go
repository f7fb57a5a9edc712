package encryption

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"

	"github.com/proa-project/proa/internal/configfile"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

const anything = "*"

// config is one version of the file. The zero value stores everything in plain text.
type config struct {
	// keys holds, for each resource or wildcard, the keys that read it. The first one writes.
	keys    map[object.Resource][]key
	plugins []*plugin
}

var unencrypted = []key{identity{}}

func (c *config) keysOf(resource object.Resource) []key {
	for _, pattern := range patternsOf(resource) {
		if keys, found := c.keys[pattern]; found {
			return keys
		}
	}
	return unencrypted
}

// patternsOf returns the ways to name a resource, from the narrowest.
func patternsOf(resource object.Resource) [3]object.Resource {
	return [...]object.Resource{resource, {Group: resource.Group, Resource: anything}, {Group: anything, Resource: anything}}
}

func (c *config) protects(resource object.Resource) bool {
	return slices.ContainsFunc(c.keysOf(resource), func(k key) bool { return k.prefix() != "" })
}

func (c *config) close() {
	for _, p := range c.plugins {
		p.close()
	}
}

// parse calls no KMS plugin. Its errors never quote a key.
func parse(data []byte) (*config, error) {
	var file configv1.EncryptionConfiguration
	if err := configfile.Decode(data, &file, "EncryptionConfiguration", configv1.SchemeGroupVersion.String()); err != nil {
		return nil, err
	}
	if len(file.Resources) == 0 {
		return nil, field.Required(field.NewPath("resources"), "")
	}
	c := &config{keys: map[object.Resource][]key{}}
	for i, entry := range file.Resources {
		if err := c.add(entry, field.NewPath("resources").Index(i)); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (c *config) add(entry configv1.ResourceConfiguration, at *field.Path) error {
	switch {
	case len(entry.Resources) == 0:
		return field.Required(at.Child("resources"), "")
	case len(entry.Providers) == 0:
		return field.Required(at.Child("providers"), "")
	}
	var keys []key
	for i, provider := range entry.Providers {
		more, err := c.provide(provider, at.Child("providers").Index(i))
		if err != nil {
			return err
		}
		keys = append(keys, more...)
	}
	for i, name := range entry.Resources {
		pattern := schema.ParseGroupResource(name)
		if err := cmp.Or(checkName(name, pattern), c.checkReachable(pattern)); err != nil {
			return field.Invalid(at.Child("resources").Index(i), name, err.Error())
		}
		c.keys[pattern] = slices.Concat(c.keys[pattern], keys)
	}
	return nil
}

// checkName refuses a name that would match nothing, and so leave objects in plain text.
func checkName(name string, pattern object.Resource) error {
	switch {
	case name == anything:
		return errors.New(`write "*." for the core group, or "*.*" for every group`)
	case pattern.Resource == "" || name != strings.ToLower(name) || strings.ContainsAny(name, "/ "):
		return errors.New("write it as PLURAL or PLURAL.GROUP, in lower case")
	case pattern.Group == anything && pattern.Resource != anything:
		return errors.New("one resource cannot be named in every group")
	case pattern.Group == "events.k8s.io":
		return errors.New(`Events are stored in the core group: write "events"`) //nolint:staticcheck // it is the kind's name
	case pattern.Group == "extensions":
		return errors.New("that group no longer exists")
	case pattern.Group == "" && pattern.Resource != anything &&
		!slices.ContainsFunc(kinds.Builtin, func(kind *kinds.Kind) bool { return kind.Resource() == pattern }):
		return errors.New(`the core group has no such resource: write a plural such as "secrets", or add the group as in "deployments.apps"`)
	}
	return nil
}

func (c *config) checkReachable(pattern object.Resource) error {
	for _, wider := range patternsOf(pattern) {
		if _, found := c.keys[wider]; found && wider != pattern {
			return fmt.Errorf("the earlier %q already covers it: put the narrower name first", wider.Resource+"."+wider.Group)
		}
	}
	return nil
}

func (c *config) provide(p configv1.ProviderConfiguration, at *field.Path) ([]key, error) {
	chosen := []bool{p.Identity != nil, p.AESCBC != nil, p.AESGCM != nil, p.Secretbox != nil, p.KMS != nil}
	switch first := slices.Index(chosen, true); {
	case first < 0 || slices.Contains(chosen[first+1:], true):
		return nil, field.Required(at, "exactly one of identity, aescbc, aesgcm, secretbox and kms")
	case p.AESCBC != nil:
		return localKeys("aescbc", p.AESCBC.Keys, at, newCBC)
	case p.AESGCM != nil:
		return localKeys("aesgcm", p.AESGCM.Keys, at, newGCM)
	case p.Secretbox != nil:
		return localKeys("secretbox", p.Secretbox.Keys, at, newSecretbox)
	case p.KMS != nil:
		if slices.ContainsFunc(c.plugins, func(other *plugin) bool { return other.name == p.KMS.Name }) {
			return nil, field.Duplicate(at.Child("kms", "name"), p.KMS.Name)
		}
		made, err := newPlugin(p.KMS, at.Child("kms"))
		if err != nil {
			return nil, err
		}
		c.plugins = append(c.plugins, made)
		return []key{made}, nil
	default:
		return unencrypted, nil
	}
}
