package scenario

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/simulator"
	"github.com/proa-project/proa/internal/wire"
)

// Longest bounds every duration, and a whole rehearsal.
const Longest = 7 * 24 * time.Hour

// value is what is written as one word. One with a Place has it before it is set.
type value interface{ Set(text string) error }

// Duration is written as in 90s or 1h30m.
type Duration time.Duration

// Set implements value.
func (d *Duration) Set(text string) error {
	parsed, err := time.ParseDuration(text)
	switch {
	case err != nil:
		return fmt.Errorf("%q is not a duration%s", text, durationHint(text))
	case parsed < 0 || parsed > Longest:
		return fmt.Errorf("%s is not from 0s to %s", text, Duration(Longest))
	}
	*d = Duration(parsed)
	return nil
}

func durationHint(text string) string {
	const otherwise = ": write as in 90s, 5m or 1h30m"
	parts := regexp.MustCompile(`^([0-9.]+)\s*(\pL*)$`).FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return otherwise
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	switch unit := parts[2]; {
	case err != nil:
	case unit == "":
		return fmt.Sprintf(": did you mean %[1]ss or %[1]sm?", parts[1])
	case unit == "ms" || strings.HasPrefix(unit, "mil") || strings.HasPrefix(unit, "msec"):
		return ": did you mean " + parts[1] + "ms?"
	case unit[0] == 'd':
		return fmt.Sprintf(": did you mean %gh?", number*24)
	case strings.ContainsAny(unit[:1], "smh"):
		return ": did you mean " + parts[1] + unit[:1] + "?"
	}
	return otherwise
}

// String leaves out the parts that are zero, and fractions of any but the first seconds.
func (d Duration) String() string {
	rounded := time.Duration(d).Round(time.Second)
	if time.Duration(d) < 10*time.Second {
		rounded = time.Duration(d).Round(100 * time.Millisecond)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(rounded.String())
}

// Quantity is written as in a manifest.
type Quantity struct{ resource.Quantity }

// Set implements value.
func (q *Quantity) Set(text string) (err error) {
	if q.Quantity, err = wire.ParseQuantity(text); err != nil || q.Sign() < 0 || q.AsApproximateFloat64() > math.MaxInt64/1000 {
		return fmt.Errorf("%q is not a quantity such as 4, 250m or 16Gi", text)
	}
	return nil
}

func percentage(text string) (percent float64, is bool, err error) {
	number, is := strings.CutSuffix(text, "%")
	if percent, err = strconv.ParseFloat(strings.TrimSpace(number), 64); is && (err != nil || percent < 0 || percent > 100 || math.IsNaN(percent)) {
		return 0, true, fmt.Errorf("%q is not a percentage from 0%% to 100%%", text)
	}
	return percent, is, nil
}

// Share is a quantity, or a percentage of a whole.
type Share struct {
	amount  Quantity
	percent float64
	text    string
}

// Set implements value.
func (s *Share) Set(text string) error {
	s.text = text
	if percent, is, err := percentage(text); is {
		s.percent = percent
		return err
	}
	return s.amount.Set(text)
}

// Of returns how much of a whole it is.
func (s Share) Of(whole int64) int64 { return s.amount.Value() + int64(s.percent/100*float64(whole)) }

func (s Share) String() string { return s.text }

// Unit is that of a Bound.
type Unit int

// The units.
const (
	Count Unit = iota
	Percent
	Seconds
)

// Bound is a whole number, a percentage or a duration.
type Bound struct {
	Place
	Number float64
	Unit   Unit
	text   string
}

// Set implements value.
func (b *Bound) Set(text string) error {
	b.text = text
	if percent, is, err := percentage(text); is {
		b.Number, b.Unit = percent, Percent
		return err
	}
	if count, err := strconv.ParseUint(text, 10, 53); err == nil {
		b.Number, b.Unit = float64(count), Count
		return nil
	}
	if strings.Trim(text, "-+0123456789.,") == "" {
		return fmt.Errorf("%q is not a whole number, a percentage or a duration", text)
	}
	var d Duration
	err := d.Set(text)
	b.Number, b.Unit = time.Duration(d).Seconds(), Seconds
	return err
}

// Of returns a count as it is, and a percentage as that part of a whole.
func (b Bound) Of(whole float64) float64 {
	if b.Unit == Percent {
		return b.Number * whole / 100
	}
	return b.Number
}

// Duration returns one whose unit is Seconds.
func (b Bound) Duration() time.Duration { return time.Duration(b.Number * float64(time.Second)) }

func (b Bound) String() string { return b.text }

// Path is relative to the file that has it.
type Path struct {
	Place
	Written string
}

// Set implements value.
func (p *Path) Set(text string) error {
	if p.Written = text; text == "" {
		return errors.New("it needs a path")
	}
	return nil
}

// Resolved returns the path to open.
func (p Path) Resolved() string {
	if filepath.IsAbs(p.Written) {
		return p.Written
	}
	return filepath.Join(filepath.Dir(p.File), filepath.FromSlash(p.Written))
}

// Release is what is wrong with an image.
type Release string

// The faults of a release.
const (
	Crashes    Release = "crashes"
	NeverReady Release = "neverReady"
)

// Set implements value.
func (r *Release) Set(text string) error {
	if *r = Release(text); *r != Crashes && *r != NeverReady {
		return fmt.Errorf("%q is unknown%s", text, Choose(text, []string{string(Crashes), string(NeverReady)}))
	}
	return nil
}

// Taint is written as kubectl takes it.
type Taint struct{ corev1.Taint }

// Set implements value.
func (t *Taint) Set(text string) error {
	pair, effect, found := strings.Cut(text, ":")
	t.Key, t.Value, _ = strings.Cut(pair, "=")
	switch t.Effect = corev1.TaintEffect(effect); {
	case !found:
		return fmt.Errorf("%q is not of the form KEY=VALUE:EFFECT", text)
	case t.Effect != corev1.TaintEffectNoSchedule && t.Effect != corev1.TaintEffectPreferNoSchedule && t.Effect != corev1.TaintEffectNoExecute:
		return fmt.Errorf("%q is no effect%s", effect, Choose(effect, []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}))
	}
	return nil
}

// Curve gives requests a second.
type Curve struct {
	simulator.Curve
	text string
}

// Set implements value.
func (c *Curve) Set(text string) (err error) {
	if regexp.MustCompile(`\d,\d{3}\b`).MatchString(text) {
		return errors.New("write numbers without commas in them, and a space after each comma between points")
	}
	c.text = strings.Join(strings.Fields(text), " ")
	c.Curve, err = simulator.ParseCurve(text, simulator.Unit{Name: "requests a second", Most: 1e9, Examples: "200 or 5k", Example: "100, 1m=400, 5m~100"})
	return err
}

func (c Curve) String() string { return c.text }

// Choose returns the end of a sentence that offers the nearest choices, or else some of all.
func Choose(word string, choices []string) string {
	const most = 20
	switch hint := nearest.Hint(word, choices); {
	case hint != "" || len(choices) == 0:
		return hint
	case len(choices) > most:
		return fmt.Sprintf(": choose from %s and %d more", strings.Join(choices[:most], ", "), len(choices)-most)
	}
	return ": choose from " + strings.Join(choices, ", ")
}
