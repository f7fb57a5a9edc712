// Package pause waits on the wall clock, for code that runs outside the loop.
package pause

import (
	"context"
	"time"
)

// For reports whether the time has passed, as opposed to the context.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
