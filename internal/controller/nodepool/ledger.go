package nodepool

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// The ledger is a ConfigMap with a line "STAGE SINCE PROVIDER [ZONE]" for each node of a pool. It is written
// before a provider is asked, so that no machine is forgotten in a crash. The lines under
// poolPrefix are only for people.
var ledgerKey = object.Key{Namespace: metav1.NamespaceSystem, Name: "proa-node-autoscaler"}

const poolPrefix = "pool."

type stage string

// The stages of a member, in their order.
const (
	ordered  stage = "ordered"
	booting  stage = "booting"
	serving  stage = "serving"
	draining stage = "draining"
	leaving  stage = "leaving"
)

type member struct {
	name  string
	pool  *pool
	stage stage
	since time.Time
	zone  string
}

func (m member) coming() bool { return m.stage == ordered || m.stage == booting }

func (m member) going() bool { return m.stage == draining || m.stage == leaving }

func (m member) line() string {
	return strings.TrimSpace(string(m.stage) + " " + m.since.UTC().Format(time.RFC3339) + " " + m.pool.kind() + " " + m.zone)
}

func (m member) node() *corev1.Node { return m.pool.node(m.name, m.zone) }

func (c *controller) ledger() *corev1.ConfigMap {
	return client.Get[*corev1.ConfigMap](c.env, ledgerKey)
}

// lines returns the ledger as it will be once all is written.
func (c *controller) lines() map[string]string {
	lines := labels.Merge(c.ledger().Data, c.unwritten)
	maps.DeleteFunc(lines, func(_, line string) bool { return line == "" })
	return lines
}

// read passes over a line that is not of a pool of this start, since its machine is another provider's.
func (c *controller) read(name, line string) (m member, found bool) {
	i := slices.IndexFunc(c.pools, func(p *pool) bool { return p.Names(name) })
	if i < 0 {
		return m, false
	}
	words := append(strings.Fields(line), "", "", "", "")
	since, err := time.Parse(time.RFC3339, words[1])
	m = member{name, c.pools[i], stage(words[0]), since, words[3]}
	return m, err == nil && words[2] == m.pool.kind() && (m.coming() || m.going() || m.stage == serving)
}

// note has a line written with all others that gather meanwhile. An empty one is removed.
func (c *controller) note(key, line string) {
	c.unwritten[key] = line
	c.writes.Add(struct{}{})
}

func (c *controller) move(m member, to stage) {
	m.stage, m.since = to, c.env.Now()
	c.note(m.name, m.line())
}

func (c *controller) decideWrite(struct{}) loop.Plan {
	if c.ledger() == nil {
		return loop.Do(c.openLedger())
	} else if len(c.unwritten) == 0 {
		return loop.Plan{}
	}
	sent, data := maps.Clone(c.unwritten), map[string]any{}
	for key, line := range sent {
		if data[key] = line; line == "" {
			data[key] = nil
		}
	}
	patch, _ := json.Marshal(map[string]any{"data": data}) // strings always encode
	return loop.Do(loop.Write(client.Patch(c.ledger(), types.MergePatchType, patch)).Done(func(result client.Result) {
		for _, key := range slices.Sorted(maps.Keys(sent)) {
			if result.Err == nil && c.unwritten[key] == sent[key] {
				delete(c.unwritten, key)
				c.lives.Add(key)
			}
		}
	}))
}

// openLedger takes back the Nodes that carry a pool's label, in case the ledger was deleted.
func (c *controller) openLedger() loop.Step {
	ledger := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ledgerKey.Namespace, Name: ledgerKey.Name}, Data: map[string]string{}}
	for _, p := range c.pools {
		for _, node := range client.List[*corev1.Node](c.env, client.Labelled("", Label, p.Name)) {
			ledger.Data[node.Name] = member{pool: p, stage: serving, since: c.env.Now(), zone: node.Labels[corev1.LabelTopologyZone]}.line()
		}
	}
	return loop.Write(client.Create(ledger))
}
