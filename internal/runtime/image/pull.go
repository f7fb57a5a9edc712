package image

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/proa-project/proa/internal/runtime"
)

// PullImage resolves a name at its registry and fetches the layers that the store lacks.
func (s *Store) PullImage(ctx context.Context, imageName string) (runtime.Image, error) {
	ref, err := parseName(imageName)
	if err == nil && isLoopback(&url.URL{Host: ref.Context().RegistryStr()}) {
		ref, err = parseName(imageName, name.Insecure)
	}
	if err != nil {
		return runtime.Image{}, err
	}
	r, err := s.pull(ctx, ref)
	if err != nil {
		return runtime.Image{}, fmt.Errorf("failed to pull and unpack image %q: %w", fullName(ref), err)
	}
	return r.image(fullName(ref)), nil
}

func (s *Store) pull(ctx context.Context, ref name.Reference) (_ record, err error) {
	transport := impatientTransport(s.stallLimit)
	defer transport.CloseIdleConnections()
	// The node agent backs off and tries again, and says why meanwhile.
	found, err := remote.Get(ref, remote.WithContext(ctx), remote.WithPlatform(platform), remote.WithUserAgent("proa"),
		remote.WithTransport(tlsUnlessLoopback{transport}), remote.WithRetryBackoff(remote.Backoff{Steps: 1}))
	if err != nil {
		return record{}, err
	}
	src := source{id: digestName(ref, found.Digest.String()), names: []string{fullName(ref)}}
	// Pods that want one image at once wait here for the first of them to fetch it.
	st, err := s.stage(ctx, found.Digest.Hex)
	if err != nil {
		return record{}, err
	}
	defer func() { err = errors.Join(err, st.close()) }()
	if r, err := s.read(fullName(ref)); err == nil && r.ID == src.id {
		return r, nil
	}
	if src.config, src.layers, err = remoteContent(found); err != nil {
		return record{}, err
	}
	r, err := st.add(ctx, src)
	if err != nil {
		return record{}, err
	}
	return r, st.commit()
}

// remoteContent picks this platform's image. The library checks each blob's digest.
func remoteContent(found *remote.Descriptor) (config []byte, blobs []blob, err error) {
	image, err := found.Image()
	if err != nil {
		return nil, nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, nil, err
	}
	for _, described := range manifest.Layers {
		layer, err := image.LayerByDigest(described.Digest)
		if err != nil {
			return nil, nil, err
		}
		blobs = append(blobs, blob{size: described.Size, open: layer.Compressed})
	}
	config, err = image.RawConfigFile()
	return config, blobs, err
}

// tlsUnlessLoopback stops the library from falling back to plain HTTP for private addresses.
type tlsUnlessLoopback struct {
	next http.RoundTripper
}

func (t tlsUnlessLoopback) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !isLoopback(request.URL) {
		return nil, errors.New("plain HTTP is allowed only for a registry on loopback")
	}
	return t.next.RoundTrip(request)
}

func isLoopback(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || err == nil && address.IsLoopback()
}
