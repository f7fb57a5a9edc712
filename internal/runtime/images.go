package runtime

import (
	"context"
	"errors"
)

// ErrInvalidImageName marks an image name that cannot be parsed.
var ErrInvalidImageName = errors.New("invalid reference format")

// Images finds and fetches the images of one node.
type Images interface {
	// FindImage looks a name up on the node, without asking any registry.
	FindImage(ctx context.Context, name string) (image Image, found bool, err error)
	// PullImage resolves a name at its registry and fetches what the node lacks.
	PullImage(ctx context.Context, name string) (Image, error)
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
