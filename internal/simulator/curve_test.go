package simulator

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestCurves(t *testing.T) {
	for text, want := range map[string]string{
		"500m":                 "500 0s, 500 0s, 500 0s, 500 0s",
		"1m=2,\r\n 3m = 0\r\n": "0 1m0s, 2000 2m0s, 2000 1m0s, 0 0s",
		"1, 2m~3":              "1000 5s, 2000 5s, 3000 0s, 3000 0s",
		"1, 1m=2, 2m=repeat":   "1000 1m0s, 2000 1m0s, 1000 1m0s, 2000 1m0s",
		" ":                    "it has no amount",
		"1, 2":                 `"2": each point needs a later time`,
		"5=1":                  "a time is whole seconds",
		"1, 1ms=repeat":        "a time is whole seconds",
		"1e-999999999":         "an amount is up to",
		"1m=-1":                "an amount is up to",
		"1m=repeat":            "an amount is up to",
		"1, 1m=repeat, 2m=1":   "nothing may follow",
	} {
		c, err := parseCurve(text)
		var steps []string
		for minute := range time.Duration(4) {
			steps = append(steps, fmt.Sprint(c.At(minute*time.Minute)))
		}
		if got := strings.Join(steps, ", "); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
}
