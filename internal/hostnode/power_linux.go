package hostnode

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/proa-project/proa/internal/hostnode/logind"
)

// power implements node.Power.
type power struct {
	*logind.Lock
	changed atomic.Pointer[func(bool)]
}

func holdShutdown(delay time.Duration, log *slog.Logger) (_ *power, err error) {
	p := &power{}
	if p.Lock, err = logind.Inhibit(delay, func(down bool) {
		if changed := p.changed.Load(); changed != nil {
			(*changed)(down)
		}
	}); err != nil {
		return nil, err
	}
	if err := p.Shortfall(); err != nil {
		log.Warn("Pods may not get their whole grace period when the machine shuts down", "error", err)
	}
	return p, nil
}

func (p *power) Watch(changed func(bool)) { p.changed.Store(&changed) }
