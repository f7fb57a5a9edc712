package nodepool

import (
	"fmt"
	"strings"
	"testing"

	"github.com/proa-project/proa/internal/simulator"
)

func TestMistakesInAPoolAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"0-3, name=big, boot=90s, linger=1m": "<nil>",
		"0-3,real,label=a=b":                 "<nil>",
		"3":                                  "not the least and the most",
		"3-2":                                "must be from 3 to",
		"0-0":                                "must be from 1 to",
		"0-3,name=sim":                       "other nodes have that name",
		"0-3,name=Big":                       "bad name",
		"0-3,boot=90":                        "missing unit",
		"0-3,boot=1h":                        "under 15m",
		"0-3,lingr=1m":                       "also takes boot, linger",
		"0-3,real,cpu=2":                     "state no capacity",
		"0-3,real,boot=1s":                   "for simulated nodes",
		"0-3,command=hook":                   "state the cpu and memory",
		"0-3,taint=a=b:Never":                "supported values",
		"0-3,zone=a b":                       "zone: Invalid value",
	} {
		pool, err := Parse(text)
		if err == nil {
			err = Check([]Pool{pool}, []simulator.Group{{Count: 1}})
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
