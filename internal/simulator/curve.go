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

// Unit is what the amounts of a curve count.
type Unit struct {
	Name string
	Most int
	// Examples are amounts, and Example a whole curve.
	Examples, Example string
}

// Curve is a demand over time. It starts at nothing.
type Curve struct {
	points []point
	// period, if set, is when it begins again.
	period time.Duration
}

type point struct {
	at          time.Duration
	thousandths int64
	// ramp has the demand reach this point along a line, and not by a jump.
	ramp bool
}

func parseCurve(text string) (Curve, error) {
	return ParseCurve(text, Unit{"CPUs", mostCores, "250m or 4", "500m, 5m=4, 20m~1, 1h=repeat"})
}

// ParseCurve reads one such as "500m, 5m=4, 20m~1, 1h=repeat". Commas or lines part the points.
func ParseCurve(text string, unit Unit) (c Curve, err error) {
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		if err := c.add(entry, unit); err != nil {
			return Curve{}, fmt.Errorf("%.100q: %w", entry, err)
		}
	}
	if len(c.points) == 0 {
		return Curve{}, fmt.Errorf("it has no amount: write as in %q", unit.Example)
	}
	return c, nil
}

func (c *Curve) add(entry string, unit Unit) (err error) {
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
	parsed, err := wire.ParseQuantity(amount)
	if err != nil || parsed.Sign() < 0 || parsed.AsApproximateFloat64() > float64(unit.Most) {
		return fmt.Errorf("an amount is up to %d %s, as in %s", unit.Most, unit.Name, unit.Examples)
	}
	p.thousandths = parsed.MilliValue()
	c.points = append(c.points, p)
	return nil
}

// At returns the demand at some age of the curve, and for how long that holds: 0 is for good.
func (c Curve) At(age time.Duration) (thousandths int64, holds time.Duration) {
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
			return last.thousandths + int64(covered*float64(next.thousandths-last.thousandths)), min(next.at-age, rampStep)
		default:
			return last.thousandths, next.at - age
		}
	}
	return last.thousandths, max(c.period-age, 0)
}

// Last returns the age of the last point.
func (c Curve) Last() time.Duration { return max(c.period, c.points[len(c.points)-1].at) }
