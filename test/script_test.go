// Package test holds the tests of whole clusters on the virtual clock.
package test

import (
	"flag"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/testscript"
)

var seeds = flag.Int("seeds", usualSeeds, "how many seeds to run each script with")

// TestScripts runs each script in testdata with several seeds, and twice with each: the two
// runs must make the same commits, byte for byte, at the same times. See README.md.
func TestScripts(t *testing.T) {
	scripts, err := filepath.Glob("testdata/*.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, script := range scripts {
		t.Run(strings.TrimSuffix(filepath.Base(script), ".txtar"), func(t *testing.T) {
			t.Parallel()
			for seed := 1; seed <= *seeds && !t.Failed(); seed++ {
				first := runScript(t, script, seed)
				if t.Failed() {
					return
				}
				if diff := cmp.Diff(first, runScript(t, script, seed)); diff != "" {
					t.Errorf("two runs with seed %d differ:\n%.4000s", seed, diff)
				}
			}
		})
	}
}

// runScript returns the history of the script's cluster.
func runScript(t *testing.T, script string, seed int) []string {
	w := &world{seed: uint64(seed)}
	t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
		testscript.Run(t, testscript.Params{
			Files: []string{script},
			Setup: func(env *testscript.Env) error {
				env.Setenv("SEED", strconv.Itoa(seed))
				env.Defer(func() { w.close(t) })
				return nil
			},
			Cmds: w.commands(),
		})
	})
	return w.history
}

// problems collects what goes wrong behind a script's back.
type problems struct {
	mu   sync.Mutex
	list []error
}

func (p *problems) add(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.list = append(p.list, err)
}
