package loop

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/client"
)

const longestInjectedDelay = 2 * time.Second

// Faults gives the probability, from 0 to 1, of each thing that can befall a component's
// write. The draws come from the loop's seed.
type Faults struct {
	// Fail refuses a write.
	Fail float64
	// Ambiguous answers with a timeout; half of those writes happen all the same.
	Ambiguous float64
	// Delay holds a batch of writes back for up to two seconds.
	Delay float64
	// Restart restarts the component after a batch of writes, before it hears the results.
	Restart float64
}

// SetFaults starts injecting faults. The zero Faults stops it.
func (l *Loop) SetFaults(faults Faults) { l.faults.Store(&faults) }

func (l *Loop) currentFaults() Faults {
	if faults := l.faults.Load(); faults != nil {
		return *faults
	}
	return Faults{}
}

func (l *Loop) chance(probability float64) bool {
	return probability > 0 && float64(l.Uint64()>>11)/(1<<53) < probability
}

func (l *Loop) writeDelay() time.Duration {
	if !l.chance(l.currentFaults().Delay) {
		return 0
	}
	return time.Duration(l.Uint64() % uint64(longestInjectedDelay))
}

func (l *Loop) writeWithFaults(ctx context.Context, c client.Client, writes []client.Write) []client.Result {
	faults := l.currentFaults()
	if faults.Fail == 0 && faults.Ambiguous == 0 {
		return c.Write(ctx, writes...)
	}
	results := make([]client.Result, len(writes))
	for i, w := range writes {
		switch {
		case l.chance(faults.Fail):
			results[i].Err = apierrors.NewTooManyRequests("injected fault: write refused", 0)
		case l.chance(faults.Ambiguous):
			if l.chance(0.5) {
				c.Write(ctx, w)
			}
			results[i].Err = apierrors.NewTimeoutError("injected fault: outcome unknown", 0)
		default:
			results[i] = c.Write(ctx, w)[0]
		}
	}
	return results
}
