package oci

import (
	"context"
	"errors"

	"github.com/proa-project/proa/internal/runtime/image"

	"github.com/proa-project/proa/internal/runtime"
)

// FindImage looks a name up in the image store.
func (r *Runtime) FindImage(ctx context.Context, name string) (runtime.Image, bool, error) {
	return r.config.Images.FindImage(ctx, name)
}

// PullImage fetches an image into the store.
func (r *Runtime) PullImage(ctx context.Context, name string, _ *runtime.Credential) (runtime.Image, error) {
	return r.config.Images.PullImage(ctx, name)
}

// ListImages implements runtime.Images.
func (r *Runtime) ListImages(context.Context) ([]runtime.StoredImage, error) { return nil, nil }

// RemoveImage implements runtime.Images.
func (r *Runtime) RemoveImage(context.Context, string) error { return errors.ErrUnsupported }

// useImage returns an image's content, and keeps it from being removed until releaseImages.
func (r *Runtime) useImage(_ *container, id string) (image.Content, error) {
	return r.config.Images.Content(id)
}

// releaseImages lets go of all that a container used, even before a restart.
func (r *Runtime) releaseImages(*container) error { return nil }
