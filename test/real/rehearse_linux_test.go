package real

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// internal/rehearse tests what a rehearsal finds. This is about the command.
func TestRehearseFromTheCommandLine(t *testing.T) {
	c, dir := newCluster(t), t.TempDir()
	c.up("--sim-nodes", "2,zone=a,zone=b")
	const web = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}}}`
	c.apply(web)
	c.until("web", "<nil>", func() string {
		_, err := c.try("rehearse", "drain", "node/sim-1")
		return fmt.Sprint(err)
	})
	c.check(os.WriteFile(filepath.Join(dir, "new.yaml"), []byte(strings.Replace(web, "containers:", "nodeSelector: {a: b}, containers:", 1)), 0o600))
	for args, want := range map[string][]string{
		"upgrade":                   {"had 0 of 2 available", "exit status 1"}, // both end up on the second node, and have no budget
		"lose zone=b -o json":       {`"passed": true`, "<nil>"},
		"lose all":                  {"NodeNotReady", "exit status 1"},
		"apply -f $DIR/new.yaml":    {"NodeSelectorMismatch", "exit status 1"},
		"drain node/sim1":           {"did you mean sim-1", "exit status 2"},
		"lose all --html $DIR/no/a": {"cannot write", "exit status 2"},
		"../../examples/rehearsals/zone-loss.yaml --seeds 2 --html $DIR/a.html --junit $DIR/a.xml": {"1 of 2 expectations broken", "exit status 1"},
	} {
		output, err := c.try(append([]string{"rehearse"}, strings.Fields(strings.ReplaceAll(args, "$DIR", dir))...)...)
		c.expectIn(args, output, want[0])
		c.expectIn(args, fmt.Sprint(err), want[1])
	}
	c.expectIn("the report", string(must(os.ReadFile(filepath.Join(dir, "a.html")))), "<svg")
	c.expectIn("the JUnit file", string(must(os.ReadFile(filepath.Join(dir, "a.xml")))), "<failure")
	c.expectIn("the cluster itself", c.run("why", "-A"), "No problem found")
}
