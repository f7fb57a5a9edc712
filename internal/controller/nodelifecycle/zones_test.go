package nodelifecycle

import (
	"testing"
	"time"
)

func TestPaceOfEviction(t *testing.T) {
	for _, c := range []struct {
		ready, unready int
		want           time.Duration
	}{
		{10, 1, 10 * time.Second}, {1, 2, 10 * time.Second}, {46, 54, 10 * time.Second}, {0, 100, 10 * time.Second},
		{45, 55, 100 * time.Second}, {1, 50, 100 * time.Second},
		{1, 49, 0}, {2, 3, 0},
	} {
		if got := (&zone{ready: c.ready, unready: c.unready}).interval(); got != c.want {
			t.Errorf("%d ready and %d not: got %v, want %v", c.ready, c.unready, got, c.want)
		}
	}
}
