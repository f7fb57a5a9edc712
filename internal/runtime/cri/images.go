package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
)

// mountedImagesAnnotation lists the IDs of the images that a container has as volumes.
const mountedImagesAnnotation = "proa/mounted-images"

// Images implements runtime.Images. The runtime's images are shared with whoever else uses
// it, so those that this cluster did not bring count as pinned.
type Images struct {
	*client
	dir string
}

// OpenImages connects to the runtime that is recorded in a directory.
func OpenImages(ctx context.Context, dir string) (*Images, error) {
	endpoint, _ := Recorded(dir)
	c, err := connect(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	return &Images{client: c, dir: dir}, nil
}

// Close ends the connection.
func (i *Images) Close() error { return i.conn.Close() }

func (i *Images) pulledMark(id string) string {
	return filepath.Join(i.dir, pulledDir, url.QueryEscape(id))
}

func fullName(name string) (string, error) {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return "", fmt.Errorf("couldn't parse image name %q: %w", name, runtime.ErrInvalidImageName)
	}
	return named.String(), nil
}

func (i *Images) describe(ctx context.Context, name, ref string) (runtime.Image, bool, error) {
	answer, err := i.images.ImageStatus(ctx, &api.ImageStatusRequest{Image: &api.ImageSpec{Image: ref}})
	found := answer.GetImage()
	if found == nil {
		return runtime.Image{}, false, err
	}
	image := runtime.Image{Name: name, ID: found.Id, Size: int64(found.Size), User: found.Username}
	if found.Uid != nil {
		image.User = strconv.FormatInt(found.Uid.Value, 10)
	}
	return image, true, nil
}

// FindImage implements runtime.Images.
func (i *Images) FindImage(ctx context.Context, name string) (runtime.Image, bool, error) {
	name, err := fullName(name)
	if err != nil {
		return runtime.Image{}, false, err
	}
	return i.describe(ctx, name, name)
}

// PullImage implements runtime.Images.
func (i *Images) PullImage(ctx context.Context, name string, credential *runtime.Credential) (runtime.Image, error) {
	name, err := fullName(name)
	if err != nil {
		return runtime.Image{}, err
	}
	before, err := i.images.ListImages(ctx, &api.ListImagesRequest{})
	if err != nil {
		return runtime.Image{}, err
	}
	request := &api.PullImageRequest{Image: &api.ImageSpec{Image: name}}
	if credential != nil {
		request.Auth = &api.AuthConfig{Username: credential.Username, Password: credential.Password}
	}
	pulled, err := i.images.PullImage(ctx, request)
	if err != nil {
		return runtime.Image{}, err
	}
	image, found, err := i.describe(ctx, name, pulled.ImageRef)
	if !found {
		return image, cmp.Or(err, fmt.Errorf("%s was removed as soon as it was pulled", name))
	}
	if !slices.ContainsFunc(before.Images, func(had *api.Image) bool { return had.Id == image.ID }) {
		err = os.WriteFile(i.pulledMark(image.ID), nil, 0o600)
	}
	return image, err
}

// ListImages implements runtime.Images.
func (i *Images) ListImages(ctx context.Context) (images []runtime.StoredImage, _ error) {
	listed, err := i.images.ListImages(ctx, &api.ListImagesRequest{})
	if err != nil {
		return nil, err
	}
	everyones, err := i.pods.ListContainers(ctx, &api.ListContainersRequest{})
	if err != nil {
		return nil, err
	}
	used := map[string]bool{}
	for _, c := range everyones.Containers {
		if c.State != api.ContainerState_CONTAINER_EXITED {
			for _, ref := range append(strings.Fields(c.Annotations[mountedImagesAnnotation]), c.ImageId, c.ImageRef) {
				used[ref] = true
			}
		}
	}
	for _, image := range listed.Images {
		images = append(images, runtime.StoredImage{
			ID: image.Id, Names: slices.Concat(image.RepoDigests, image.RepoTags), Size: int64(image.Size),
			Pinned: image.Pinned || !exists(i.pulledMark(image.Id)),
			InUse:  used[image.Id] || slices.ContainsFunc(image.RepoDigests, func(digest string) bool { return used[digest] }),
		})
	}
	slices.SortFunc(images, func(a, b runtime.StoredImage) int { return cmp.Compare(a.ID, b.ID) })
	return images, nil
}

// RemoveImage implements runtime.Images.
func (i *Images) RemoveImage(ctx context.Context, id string) error {
	images, err := i.ListImages(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(images, func(image runtime.StoredImage) bool { return image.ID == id && image.InUse }) {
		return runtime.ErrImageInUse
	}
	if err := unlessGone(i.images.RemoveImage(ctx, &api.RemoveImageRequest{Image: &api.ImageSpec{Image: id}})); err != nil {
		return err
	}
	return os.RemoveAll(i.pulledMark(id))
}

// Remove deletes the image with a name or ID, and returns its tags. CRI cannot take away one
// tag of several, so such an image must be given by its ID.
func (i *Images) Remove(ctx context.Context, given string) (removed []string, err error) {
	answer, err := i.images.ImageStatus(ctx, &api.ImageStatusRequest{Image: &api.ImageSpec{Image: given}})
	image := answer.GetImage()
	if image == nil {
		return nil, cmp.Or(err, errors.New("the node has no such image"))
	}
	if name, _ := fullName(given); len(image.RepoTags) > 1 && slices.Contains(image.RepoTags, name) {
		return nil, fmt.Errorf("the runtime can only remove all its tags (%s) at once: to do so, give the image's ID", strings.Join(image.RepoTags, ", "))
	}
	if removed = image.RepoTags; len(removed) == 0 {
		removed = []string{image.Id}
	}
	return removed, i.RemoveImage(ctx, image.Id)
}
