package simulator

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/proa-project/proa/internal/wire"
)

const (
	longestCurve = 2000
	// rampStep is how often a rising or falling demand is worked out anew.
	rampStep = 5 * time.Second
	// mostCores keeps the sums of months within range.
	mostCores = 10000
)

// curve is a demand for CPU over time. It starts at nothing.
type curve struct {
	points []point
	// period, if set, is when it begins again.
	period time.Duration
}

type point struct {
	at         time.Duration
	millicores int64
	// ramp has the demand reach this point along a line, and not by a jump.
	ramp bool
}

// parseCurve reads one such as "500m, 5m=4, 20m~1, 1h=repeat". Commas or lines part the points.
func parseCurve(text string) (c curve, err error) {
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		if err := c.add(entry); err != nil {
			return curve{}, fmt.Errorf("%.100q: %w", entry, err)
		}
	}
	if len(c.points) == 0 {
		return curve{}, errors.New(`it has no amount: write as in "500m, 5m=4, 20m~1, 1h=repeat"`)
	}
	return c, nil
}

func (c *curve) add(entry string) (err error) {
	p, amount := point{}, entry
	if i := strings.IndexAny(entry, "=~"); i >= 0 {
		if p.at, err = time.ParseDuration(strings.TrimSpace(entry[:i])); err != nil || p.at < 0 || p.at%time.Second != 0 {
			return errors.New("a time is whole seconds from the start, as in 90s or 5m")
		}
		p.ramp, amount = entry[i] == '~', strings.TrimSpace(entry[i+1:])
	}
	switch n := len(c.points); {
	case c.period > 0:
		return errors.New("nothing may follow repeat")
	case n == longestCurve:
		return fmt.Errorf("a curve has at most %d points", longestCurve)
	case n > 0 && p.at <= c.points[n-1].at:
		return errors.New("each point needs a later time than the one before, as in 5m=2")
	case amount == "repeat" && n > 0 && !p.ramp:
		c.period = p.at
		return nil
	}
	cores, err := wire.ParseQuantity(amount)
	if err != nil || cores.Sign() < 0 || cores.AsApproximateFloat64() > mostCores {
		return fmt.Errorf("an amount is up to %d CPUs, as in 250m or 4", mostCores)
	}
	p.millicores = cores.MilliValue()
	c.points = append(c.points, p)
	return nil
}

// at returns the demand at some age of the curve, and for how long that holds: 0 is for good.
func (c curve) at(age time.Duration) (millicores int64, holds time.Duration) {
	if c.period > 0 {
		age %= c.period
	}
	var last point
	for _, next := range c.points {
		switch {
		case next.at <= age:
			last = next
		case next.ramp:
			covered := float64(age-last.at) / float64(next.at-last.at)
			return last.millicores + int64(covered*float64(next.millicores-last.millicores)), min(next.at-age, rampStep)
		default:
			return last.millicores, next.at - age
		}
	}
	return last.millicores, max(c.period-age, 0)
}
