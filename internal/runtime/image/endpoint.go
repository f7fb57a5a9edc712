package image

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/proa-project/proa/internal/runtime"
)

// apiRoot is where the library expects a registry's API.
const apiRoot = "/v2"

// endpoint is a registry or one of its mirrors, for the length of one pull.
type endpoint struct {
	hostSettings
	// url ends with the root of the API. Without a scheme it is HTTPS, or on loopback either.
	url        url.URL
	repository name.Repository
	// mirrored is the registry that this stands in for, if it does.
	mirrored  string
	login     authn.Authenticator
	transport *http.Transport

	found  *remote.Descriptor
	failed bool
}

// endpoints returns where to look for a repository, in order.
func (s *Store) endpoints(repository name.Repository, credential *runtime.Credential) ([]*endpoint, error) {
	hosts, err := readHosts(s.settingsDirs, registryName(repository.RegistryStr()))
	if err != nil {
		return nil, err
	}
	var endpoints []*endpoint
	for _, host := range hosts {
		e, err := s.endpoint(host, repository, credential)
		if err != nil {
			return nil, fmt.Errorf("the registry's settings in %s: %w", host.dir, err)
		}
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

func (s *Store) endpoint(host hostSettings, repository name.Repository, credential *runtime.Credential) (_ *endpoint, err error) {
	e := &endpoint{
		hostSettings: host, url: url.URL{Host: repository.RegistryStr(), Path: apiRoot},
		login: authn.Anonymous, transport: impatientTransport(s.stallLimit),
	}
	if host.address != "" {
		if e.url, err = parseAddress(host.address, host.OverridePath); err != nil {
			return nil, err
		}
	}
	if e.transport.TLSClientConfig, err = host.tlsConfig(); err != nil {
		return nil, err
	}
	var options []name.Option
	if e.url.Scheme == "http" || e.url.Scheme == "" && isLoopback(&e.url) {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(e.url.Host, options...)
	if err != nil {
		return nil, err
	}
	e.url.Host, e.repository = registry.RegistryStr(), registry.Repo(repository.RepositoryStr())
	sameAs := func(host string) string { return registryName(strings.TrimSuffix(host, ":443")) }
	switch {
	case sameAs(e.url.Host) != sameAs(repository.RegistryStr()):
		e.mirrored = registryName(repository.RegistryStr())
	case credential != nil:
		e.login = &authn.Basic{Username: credential.Username, Password: credential.Password}
	}
	return e, nil
}

func parseAddress(address string, overridePath bool) (url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return url.URL{}, fmt.Errorf("%q is not an HTTP or HTTPS address", address)
	}
	root := strings.TrimSuffix(path.Clean("/"+u.Path), "/")
	if !overridePath && !strings.HasSuffix(root, apiRoot) {
		root += apiRoot
	}
	return url.URL{Scheme: u.Scheme, Host: u.Host, Path: root}, nil
}

func (e *endpoint) can(capability string) bool {
	return len(e.Capabilities) == 0 ||
		slices.ContainsFunc(e.Capabilities, func(c string) bool { return strings.EqualFold(c, capability) })
}

func (e *endpoint) get(ctx context.Context, ref name.Reference) (*remote.Descriptor, error) {
	// The node agent backs off and tries again, and says why meanwhile.
	return remote.Get(ref, remote.WithContext(ctx), remote.WithPlatform(platform), remote.WithUserAgent("proa"),
		remote.WithAuth(e.login), remote.WithTransport(e), remote.WithRetryBackoff(remote.Backoff{Steps: 1}))
}

// RoundTrip applies the host's settings to what the library asks of it. It also stops the
// library from falling back to plain HTTP for private addresses.
func (e *endpoint) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host == e.url.Host {
		request = request.Clone(request.Context())
		e.adapt(request)
	}
	if request.URL.Scheme != "https" && e.url.Scheme != "http" && !isLoopback(request.URL) {
		return nil, errors.New("plain HTTP is allowed only for a registry on loopback, or one with an http:// address in " + hostsFile)
	}
	return e.transport.RoundTrip(request)
}

func (e *endpoint) adapt(request *http.Request) {
	u := request.URL
	if e.url.Scheme != "" {
		u.Scheme = e.url.Scheme
	}
	for key, values := range e.Header {
		for _, value := range values {
			request.Header.Add(key, value)
		}
	}
	// A redirect or a token service has given its own path.
	ping, content := u.Path == apiRoot+"/", strings.HasPrefix(u.Path, path.Join(apiRoot, e.repository.RepositoryStr())+"/")
	if request.Response != nil || !ping && !content {
		return
	}
	// Where a proxy's path names a project, only the true root answers a ping.
	if content || !strings.HasPrefix(e.url.Path, apiRoot+"/") {
		u.Path = e.url.Path + strings.TrimPrefix(u.Path, apiRoot)
	}
	if content && e.mirrored != "" {
		u.RawQuery = url.Values{"ns": {e.mirrored}}.Encode()
	}
}

func isLoopback(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || err == nil && address.IsLoopback()
}
