package image

import (
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/proa-project/proa/internal/runtime"
)

func parseName(text string, options ...name.Option) (name.Reference, error) {
	ref, err := name.ParseReference(text, options...)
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
	registry := ref.Context().RegistryStr()
	if registry == name.DefaultRegistry {
		registry = "docker.io"
	}
	return registry + "/" + ref.Context().RepositoryStr()
}

// userOf drops the group from an image's "user:group".
func userOf(userAndGroup string) string {
	user, _, _ := strings.Cut(userAndGroup, ":")
	return user
}
