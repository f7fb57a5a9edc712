package oci

import (
	"context"
	"os"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/image"
)

// FindImage looks a name up in the image store.
func (r *Runtime) FindImage(ctx context.Context, name string) (runtime.Image, bool, error) {
	return r.config.Images.FindImage(ctx, name)
}

// PullImage fetches an image into the store.
func (r *Runtime) PullImage(ctx context.Context, name string, credential *runtime.Credential) (runtime.Image, error) {
	return r.config.Images.PullImage(ctx, name, credential)
}

// ListImages returns what the store holds.
func (r *Runtime) ListImages(ctx context.Context) ([]runtime.StoredImage, error) {
	return r.config.Images.ListImages(ctx)
}

// RemoveImage deletes an image that no container of any node needs.
func (r *Runtime) RemoveImage(ctx context.Context, id string) error {
	return r.config.Images.RemoveImage(ctx, id)
}

// useImage returns an image's content, and keeps it from being removed until releaseImages.
func (r *Runtime) useImage(c *container, id string) (image.Content, error) {
	// The claim lasts no longer than the bundle, however that goes.
	bundle := c.path(bundleDir)
	if err := os.MkdirAll(bundle, 0o700); err != nil {
		return image.Content{}, err
	}
	return r.config.Images.Use(image.Holder{Path: bundle, Name: "Pod " + c.sandbox.Namespace + "/" + c.sandbox.Name}, id)
}

// releaseImages lets go of all that a container used, even before a restart.
func (r *Runtime) releaseImages(c *container) error {
	if r.config.Images == nil {
		return nil
	}
	return r.config.Images.Release(c.path(bundleDir))
}
