package cgroup

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAGroupThatGoesMeanwhileCountsAsReleased(t *testing.T) {
	// Its leaf is still listed, and its files are gone.
	g := Group{{Mount: t.TempDir(), Path: "/unit"}}
	if err := os.MkdirAll(filepath.Join(g[0].file(""), hostLeaf), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := g.release(); err == nil {
		t.Fatal("the missing files went unnoticed, so this tests nothing")
	}
	if err := g.Release(); err != nil {
		t.Error(err)
	}
}
