package runtime

import (
	"context"
	"errors"
)

// ErrInvalidImageName marks an image name that cannot be parsed.
var ErrInvalidImageName = errors.New("invalid reference format")

// ErrImageInUse refuses to remove an image that a running container needs.
var ErrImageInUse = errors.New("the image is in use")

// Images finds and fetches the images of one node.
type Images interface {
	// FindImage looks a name up on the node, without asking any registry.
	FindImage(ctx context.Context, name string) (image Image, found bool, err error)
	// PullImage resolves a name at its registry and fetches what the node lacks. Without a
	// credential it asks anonymously.
	PullImage(ctx context.Context, name string, credential *Credential) (Image, error)
	// ListImages returns the node's images, ordered by ID.
	ListImages(ctx context.Context) ([]StoredImage, error)
	// RemoveImage deletes the image with an ID, unless that gives ErrImageInUse.
	RemoveImage(ctx context.Context, id string) error
}

// Credential logs in to a registry.
type Credential struct {
	Username, Password string
}

// StoredImage is an image on the node, under all its names.
type StoredImage struct {
	ID    string
	Names []string
	Size  int64
	// Pinned marks one that cannot be pulled again, and so is not collected.
	Pinned bool
	// InUse marks one that a running container is made of, or mounts.
	InUse bool
}

// Image is an image that is ready to run.
type Image struct {
	// Name is the name asked for, in full: "docker.io/library/nginx:latest".
	Name string
	// ID names the content, as a container status's imageID does.
	ID   string
	Size int64
	// User is who the image runs as unless told otherwise: a name, a number, or empty.
	User string
}
