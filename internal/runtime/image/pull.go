package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/proa-project/proa/internal/runtime"
)

// PullImage resolves a name at its registry's mirrors or the registry itself, and fetches the
// layers that the store lacks. Mirrors are never shown the credential, which may be nil.
func (s *Store) PullImage(ctx context.Context, imageName string, credential *runtime.Credential) (runtime.Image, error) {
	ref, err := parseName(imageName)
	if err != nil {
		return runtime.Image{}, err
	}
	r, err := s.pull(ctx, ref, credential)
	if err != nil {
		return runtime.Image{}, fmt.Errorf("failed to pull and unpack image %q: %w", fullName(ref), err)
	}
	return r.image(fullName(ref)), nil
}

func (s *Store) pull(ctx context.Context, ref name.Reference, credential *runtime.Credential) (_ record, err error) {
	endpoints, err := s.endpoints(ref.Context(), credential)
	if err != nil {
		return record{}, err
	}
	for _, e := range endpoints {
		defer e.transport.CloseIdleConnections()
	}
	found, err := resolve(ctx, ref, endpoints)
	if err != nil {
		return record{}, fmt.Errorf("failed to resolve reference %q: %w", fullName(ref), err)
	}
	digest := found.Digest.String()
	id := digestName(ref, digest)
	// Pods that want one image at once wait here for the first of them to fetch it.
	st, err := s.stage(ctx, found.Digest.Hex)
	if err != nil {
		return record{}, err
	}
	defer func() { err = errors.Join(err, st.close()) }()
	if r, err := s.named(fullName(ref)); err == nil && r.ID == id {
		return r, nil
	}
	var r record
	err = firstThatWorks(ctx, endpoints, "pull", func(e *endpoint) (err error) {
		if e.found == nil {
			if e.found, err = e.get(ctx, e.repository.Digest(digest)); err != nil {
				return explain(ref, err)
			}
		}
		src := source{id: id, names: []string{fullName(ref), id}}
		if src.config, src.layers, err = remoteContent(e.found); err == nil {
			r, err = st.add(ctx, src)
		}
		return err
	})
	if err != nil {
		return record{}, err
	}
	return r, st.commit()
}

// resolve fetches the manifest that a name stands for now.
func resolve(ctx context.Context, ref name.Reference, endpoints []*endpoint) (found *remote.Descriptor, err error) {
	// Any host can be trusted with a digest, which checks itself.
	_, byDigest := ref.(name.Digest)
	capability := "resolve"
	if byDigest {
		capability = "pull"
	}
	err = firstThatWorks(ctx, endpoints, capability, func(e *endpoint) (err error) {
		var there name.Reference = e.repository.Tag(ref.Identifier())
		if byDigest {
			there = e.repository.Digest(ref.Identifier())
		}
		e.found, err = e.get(ctx, there)
		found, e.failed = e.found, err != nil
		return explain(ref, err)
	})
	return found, err
}

// firstThatWorks reports the failure of the last endpoint, usually the registry, before the others'.
func firstThatWorks(ctx context.Context, endpoints []*endpoint, capability string, try func(*endpoint) error) (failure error) {
	var previous *endpoint
	for _, e := range endpoints {
		if e.failed || !e.can(capability) {
			continue
		}
		err := try(e)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if previous != nil {
			err = fmt.Errorf("%w; before that, from %s: %w", err, previous.url.Host, failure)
		}
		failure, previous = err, e
	}
	if previous == nil {
		return fmt.Errorf("no host in %s has the capability %q", hostsFile, capability)
	}
	return failure
}

// explain words the common refusals as containerd does, which is what people search for.
func explain(ref name.Reference, err error) error {
	refusal, refused := errors.AsType[*transport.Error](err)
	switch {
	case refused && refusal.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s: not found", fullName(ref))
	case refused && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		return fmt.Errorf("pull access denied, repository does not exist or may require authorization: %w", err)
	}
	return err
}

// remoteContent picks this platform's image. The library checks each blob's digest.
func remoteContent(found *remote.Descriptor) (config []byte, blobs []blob, err error) {
	if found.MediaType.IsIndex() {
		index, err := v1.ParseIndexManifest(bytes.NewReader(found.Manifest))
		if err == nil && !slices.ContainsFunc(index.Manifests, forThisPlatform) {
			return nil, nil, errors.New("no match for platform in manifest: not found")
		}
	}
	image, err := found.Image()
	if err != nil {
		return nil, nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, nil, err
	}
	if manifest.Config.Size > maxDocumentSize {
		return nil, nil, fmt.Errorf("the image's configuration is larger than %d MiB", maxDocumentSize>>20)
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
