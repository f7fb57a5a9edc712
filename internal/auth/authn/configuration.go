package authn

import (
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/apis/apiserver"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/apiserver/pkg/apis/apiserver/validation"
	authenticationcel "k8s.io/apiserver/pkg/authentication/cel"

	"github.com/proa-project/proa/internal/configfile"
)

const configurationKind = "AuthenticationConfiguration"

// configurationVersions all have the same fields.
var configurationVersions = []string{"apiserver.config.k8s.io/v1", "apiserver.config.k8s.io/v1beta1"}

// configuration is what an AuthenticationConfiguration file says.
type configuration struct {
	// anonymous is as it was at the start.
	anonymous *apiserver.AnonymousAuthConfig

	mu        sync.Mutex
	read      fs.FileInfo
	providers map[string]*provider
}

// AllowsAnonymous reports whether a request for a path may come without credentials.
func (a *Authenticator) AllowsAnonymous(path string) bool {
	rule := a.configured.anonymous
	return rule == nil || rule.Enabled && (len(rule.Conditions) == 0 || slices.Contains(rule.Conditions, apiserver.AnonymousAuthCondition{Path: path}))
}

func (a *Authenticator) readConfiguration() (err error) {
	if a.ConfigFile == "" {
		return nil
	}
	c := &a.configured
	if c.read, err = os.Stat(a.ConfigFile); err == nil {
		c.anonymous, c.providers, err = a.parseConfiguration()
	}
	if err != nil {
		return fmt.Errorf("--authentication-config %s: %w", a.ConfigFile, err)
	}
	return nil
}

// provider returns the OIDC provider of an issuer, or nil. Only a token's check can tell a
// changed file from the old one, so that is when the file is looked at.
func (a *Authenticator) provider(issuer string) *provider {
	if a.ConfigFile == "" {
		return nil
	}
	c := &a.configured
	c.mu.Lock()
	defer c.mu.Unlock()
	found, err := os.Stat(a.ConfigFile)
	if err != nil || os.SameFile(found, c.read) && found.ModTime().Equal(c.read.ModTime()) && found.Size() == c.read.Size() {
		return c.providers[issuer]
	}
	c.read = found
	anonymous, providers, err := a.parseConfiguration()
	if err == nil && !reflect.DeepEqual(anonymous, c.anonymous) {
		err = field.Forbidden(field.NewPath("anonymous"), "a change needs a restart")
	}
	if err != nil {
		a.Log.Warn("the last good authentication configuration stays in force", "file", a.ConfigFile, "error", err)
		return c.providers[issuer]
	}
	for url, fresh := range providers {
		if old := c.providers[url]; old != nil && reflect.DeepEqual(old.Issuer, fresh.Issuer) {
			fresh.keys = old.keys // its server may be down just now
		}
	}
	c.providers = providers
	return providers[issuer]
}

func (a *Authenticator) parseConfiguration() (*apiserver.AnonymousAuthConfig, map[string]*provider, error) {
	stated, err := decodeConfiguration(a.ConfigFile)
	if err != nil {
		return nil, nil, err
	}
	compiler, own := authenticationcel.NewDefaultCompiler(), append([]string{legacyIssuer}, a.Issuers...)
	problems := validation.ValidateAuthenticationConfiguration(compiler, stated, own)
	providers := map[string]*provider{}
	for i, each := range stated.JWT {
		if each.Issuer.EgressSelectorType != "" {
			problems = append(problems, field.Forbidden(field.NewPath("jwt").Index(i).Child("issuer", "egressSelectorType"), "Proa has no egress selectors"))
		}
		expressions, _ := validation.CompileAndValidateJWTAuthenticator(compiler, each, own) // its problems are known already
		providers[each.Issuer.URL] = &provider{each, expressions, newRemoteKeys(each.Issuer, a.wallTime, a.Log)}
	}
	return stated.Anonymous, providers, problems.ToAggregate()
}

func decodeConfiguration(path string) (*apiserver.AuthenticationConfiguration, error) {
	var stated apiserverv1.AuthenticationConfiguration
	if err := configfile.Read(path, &stated, configurationKind, configurationVersions...); err != nil {
		return nil, err
	}
	converted := &apiserver.AuthenticationConfiguration{}
	return converted, apiserverv1.Convert_v1_AuthenticationConfiguration_To_apiserver_AuthenticationConfiguration(&stated, converted, nil)
}
