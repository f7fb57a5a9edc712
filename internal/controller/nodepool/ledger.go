package nodepool

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// The ledger is a ConfigMap with a line "STAGE SINCE [ZONE]" for each node of a pool. It is written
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
	return strings.TrimSpace(string(m.stage) + " " + m.since.UTC().Format(time.RFC3339) + " " + m.zone)
}

func (m member) node() *corev1.Node { return m.pool.node(m.name, m.zone) }

func (c *controller) ledger() *corev1.ConfigMap {
	return client.Get[*corev1.ConfigMap](c.env, ledgerKey)
}

// member passes over a line that is not of a pool of this start.
func (c *controller) member(name string) (m member, found bool) {
	i := slices.IndexFunc(c.pools, func(p *pool) bool { return p.Names(name) })
	if i < 0 || c.ledger() == nil {
		return m, false
	}
	words := append(strings.Fields(c.ledger().Data[name]), "", "", "")
	since, err := time.Parse(time.RFC3339, words[1])
	m = member{name, c.pools[i], stage(words[0]), since, words[2]}
	return m, err == nil && (m.coming() || m.going() || m.stage == serving)
}

func (c *controller) members() (all []member) {
	for _, name := range slices.Sorted(maps.Keys(c.ledger().Data)) {
		if m, found := c.member(name); found {
			all = append(all, m)
		}
	}
	return all
}

// note writes some lines, and removes those that are nil.
func (c *controller) note(lines map[string]any) loop.Step {
	patch, _ := json.Marshal(map[string]any{"data": lines}) // strings always encode
	return loop.Write(client.Patch(c.ledger(), types.MergePatchType, patch))
}

func (c *controller) move(m member, to stage) loop.Step {
	m.stage, m.since = to, c.env.Now()
	return c.note(map[string]any{m.name: m.line()})
}

// openLedger takes back the Nodes that carry a pool's label, in case the ledger was deleted.
func (c *controller) openLedger() loop.Step {
	ledger := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ledgerKey.Namespace, Name: ledgerKey.Name}, Data: map[string]string{}}
	for _, p := range c.pools {
		for _, node := range client.List[*corev1.Node](c.env, client.Labelled("", Label, p.Name)) {
			ledger.Data[node.Name] = member{stage: serving, since: c.env.Now(), zone: node.Labels[corev1.LabelTopologyZone]}.line()
		}
	}
	return loop.Write(client.Create(ledger))
}
