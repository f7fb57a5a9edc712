package volume

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

// Nowhere takes the place of Host on a simulated node, where nothing would read the files.
type Nowhere struct{}

// Sync succeeds.
func (Nowhere) Sync(context.Context, types.UID, Spec) (string, error) { return "", nil }

// Remove succeeds.
func (Nowhere) Remove(context.Context, types.UID) error { return nil }

// Pods returns none.
func (Nowhere) Pods(context.Context) ([]types.UID, error) { return nil, nil }

// SubPath succeeds.
func (Nowhere) SubPath(context.Context, types.UID, Part) (string, error) { return "", nil }

// Variable finds every key, and empty.
func (Nowhere) Variable(context.Context, string, string, string) (string, bool, error) {
	return "", true, nil
}

// Usage returns none.
func (Nowhere) Usage(context.Context, types.UID) (map[string]runtime.DiskUsage, error) {
	return nil, nil
}
