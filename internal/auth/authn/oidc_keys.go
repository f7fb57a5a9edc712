package authn

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/time/rate"
	"k8s.io/apiserver/pkg/apis/apiserver"
)

const (
	// keysLifetime is how long a key that its issuer has withdrawn may still be trusted.
	keysLifetime = time.Hour
	// Anyone can present a token with an unknown key, so fetches are limited.
	fetchInterval = 5 * time.Second
	fetchBurst    = 5

	fetchTimeout     = 10 * time.Second
	maxDocumentBytes = 1 << 20
)

// remoteKeys are an OIDC issuer's, fetched when a token first needs them.
type remoteKeys struct {
	issuer, discovery string
	client            *http.Client
	now               func() time.Time
	log               *slog.Logger

	limit *rate.Limiter
	// fetching is a lock that a request can give up waiting for.
	fetching chan struct{}
	current  atomic.Pointer[keySet]
}

type keySet struct {
	keys    []jose.JSONWebKey
	askedAt time.Time
}

func newRemoteKeys(issuer apiserver.Issuer, now func() time.Time, log *slog.Logger) *remoteKeys {
	secured := &tls.Config{MinVersion: tls.VersionTLS12}
	if issuer.CertificateAuthority != "" {
		secured.RootCAs = poolOf([]byte(issuer.CertificateAuthority))
	}
	r := &remoteKeys{
		issuer: issuer.URL, discovery: cmp.Or(issuer.DiscoveryURL, strings.TrimSuffix(issuer.URL, "/")+"/.well-known/openid-configuration"),
		client: &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secured, DisableKeepAlives: true},
			Timeout:   fetchTimeout,
		},
		now: now, log: log, limit: rate.NewLimiter(rate.Every(fetchInterval), fetchBurst), fetching: make(chan struct{}, 1),
	}
	r.current.Store(&keySet{})
	return r
}

// get returns the keys, fetched again if they are old.
func (r *remoteKeys) get(ctx context.Context) *keySet {
	set := r.current.Load()
	if len(set.keys) > 0 && r.now().Sub(set.askedAt) > keysLifetime {
		return r.replace(ctx, set)
	}
	return set
}

// replace returns newer keys than old, if any can be had.
func (r *remoteKeys) replace(ctx context.Context, old *keySet) *keySet {
	select {
	case r.fetching <- struct{}{}:
		defer func() { <-r.fetching }()
	case <-ctx.Done():
		return old
	}
	if set := r.current.Load(); set != old || !r.limit.AllowN(r.now(), 1) {
		return set
	}
	keys, err := r.fetch(ctx)
	if ctx.Err() != nil {
		return old // a caller who hangs up must not prolong their life
	}
	if err != nil {
		r.log.Warn("cannot fetch the keys of an OIDC issuer", "issuer", r.issuer, "error", err)
		keys = old.keys
	}
	set := &keySet{keys, r.now()}
	r.current.Store(set)
	return set
}

func (r *remoteKeys) fetch(ctx context.Context) (keys []jose.JSONWebKey, err error) {
	var described struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if err := r.getJSON(ctx, r.discovery, &described); err != nil {
		return nil, err
	}
	if described.Issuer != r.issuer {
		return nil, fmt.Errorf("%s describes another issuer, %q", r.discovery, described.Issuer)
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := r.getJSON(ctx, described.Keys, &set); err != nil {
		return nil, err
	}
	for _, encoded := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encoded) == nil && key.IsPublic() && key.Use != "enc" { // a set may hold sorts that are of no use here
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func (r *remoteKeys) getJSON(ctx context.Context, url string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxDocumentBytes)).Decode(into); err != nil {
		return fmt.Errorf("reading %s: %w", url, err)
	}
	return nil
}
