package image

import (
	"fmt"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/proa-project/proa/internal/runtime"
)

func parseName(text string) (ref name.Reference, err error) {
	// The first library has Kubernetes' grammar; the second lets more through.
	named, err := reference.ParseDockerRef(text)
	if err == nil {
		ref, err = name.ParseReference(named.String())
	}
	if err != nil {
		return nil, fmt.Errorf("couldn't parse image name %q: %w", text, runtime.ErrInvalidImageName)
	}
	return ref, nil
}

// fullName spells a reference as Kubernetes shows it. A digest displaces a tag.
func fullName(ref name.Reference) string {
	if _, ok := ref.(name.Digest); ok {
		return digestName(ref, ref.Identifier())
	}
	return repository(ref) + ":" + ref.Identifier()
}

func digestName(ref name.Reference, digest string) string {
	return repository(ref) + "@" + digest
}

func repository(ref name.Reference) string {
	return registryName(ref.Context().RegistryStr()) + "/" + ref.Context().RepositoryStr()
}

// registryName gives a registry the one name that images know it by.
func registryName(host string) string {
	if host == name.DefaultRegistry || host == "registry-1.docker.io" {
		return "docker.io"
	}
	return host
}

// userOf drops the group from an image's "user:group".
func userOf(userAndGroup string) string {
	user, _, _ := strings.Cut(userAndGroup, ":")
	return user
}
