package oci

import (
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func TestHooksOnTheHostAreRelocatedLikeMounts(t *testing.T) {
	config := &specs.Spec{Mounts: []specs.Mount{{Source: "/lib"}}, Hooks: &specs.Hooks{
		CreateContainer: []specs.Hook{{Path: "/hook"}}, StartContainer: []specs.Hook{{Path: "/inside"}},
	}}
	for _, path := range hostPaths(config) {
		*path = "/node" + *path
	}
	if got := config.Mounts[0].Source + config.Hooks.CreateContainer[0].Path + config.Hooks.StartContainer[0].Path; got != "/node/lib/node/hook/inside" {
		t.Error(got)
	}
}
