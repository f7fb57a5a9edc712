package volume

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
)

// Nowhere takes the place of Host on a simulated node, where nothing would read the files.
type Nowhere struct{}

// Sync succeeds.
func (Nowhere) Sync(context.Context, types.UID, Spec) (string, error) { return "", nil }

// Remove succeeds.
func (Nowhere) Remove(context.Context, types.UID) error { return nil }

// Pods returns none.
func (Nowhere) Pods(context.Context) ([]types.UID, error) { return nil, nil }
