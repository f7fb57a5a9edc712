package simulation

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// mostCommits ends a run whose components never stop writing. A usual one makes about a thousand.
const mostCommits = 50_000

var errUnreachable = errors.New("injected fault: the backend does not answer")

// commitLog is what the servers share, as they would etcd.
type commitLog struct {
	// entries begin at revision 2, since clients read 0 as "any" and an empty store is at 1.
	entries []store.Entry
	current map[string]store.Entry
	// history has a line for each entry, by which two runs are compared.
	history []string
	// stamps has the number of the user's write that each revision's object shows.
	stamps   map[int64]int
	attempts int
}

func newCommitLog() *commitLog {
	return &commitLog{current: map[string]store.Entry{}, stamps: map[int64]int{}}
}

func (l *commitLog) revision() int64 { return int64(len(l.entries)) + 1 }

func (l *commitLog) at(revision int64) store.Entry { return l.entries[revision-2] }

func (l *commitLog) allows(txn store.Txn) bool {
	return !slices.ContainsFunc(append([]store.Guard{txn.Guard}, txn.Guards...), func(g store.Guard) bool { return l.current[g.Key].Revision != g.Revision })
}

func (l *commitLog) append(key string, value []byte) int64 {
	entry := store.Entry{Key: key, Value: value, Revision: l.revision() + 1}
	if l.entries, l.current[key] = append(l.entries, entry), entry; value == nil {
		delete(l.current, key)
	}
	return entry.Revision
}

func (l *commitLog) snapshot() (entries []store.Entry) {
	for _, key := range slices.Sorted(maps.Keys(l.current)) {
		entries = append(entries, l.current[key])
	}
	return entries
}

// connection is the store.Backend of one life of a server.
type connection struct {
	*server
	mirror store.Mirror
	// seen is the revision that the mirror has reached.
	seen int64
	// decoded holds the objects of its own commits until the mirror gets them.
	decoded  map[int64]any
	barriers int

	// exposed is set once the server has started, and faults may befall it.
	exposed bool
	// cut keeps everything from passing either way. dropped has the mirror skip what it has yet to see.
	cut, dropped, closed bool
	delivering           bool
	// doomed makes the server crash at its next commit.
	doomed bool
}

func (c *connection) Follow(mirror store.Mirror) (int64, error) {
	c.mirror, c.seen, c.decoded = mirror, c.log.revision(), map[int64]any{}
	for _, entry := range c.log.snapshot() {
		if err := mirror.Load(entry); err != nil {
			return 0, err
		}
	}
	return c.seen, nil
}

func (c *connection) Commit(ctx context.Context, txns []store.Txn) []error {
	if c.log.attempts += len(txns); c.log.attempts > mostCommits {
		c.fail("settles", "components keep writing, last to %s", txns[0].Key)
	}
	c.interject(txns[0])
	view, errs := c.seen, make([]error, len(txns))
	// A new object is seldom guarded by its own key, so it is the most telling to be cut off with.
	if _, isEvent := txns[0].Decoded.(*corev1.Event); txns[0].Revision == 0 && !isEvent && c.exposed && !c.cut && c.chance(c.weather.sever) {
		c.cutOff()
	}
	if c.unreachable(c.weather.refuse) {
		if c.saw("commit refused"); c.chance(0.3) {
			return slices.Repeat([]error{store.ErrUnavailable}, len(txns))
		}
		c.stray(ctx, txns, view)
		return slices.Repeat([]error{errUnreachable}, len(txns))
	}
	if view < c.log.revision() {
		c.saw("commit from a stale view")
	}
	for i, txn := range txns {
		switch {
		case i > 0 && c.unreachable(c.weather.refuse): // a batch is not atomic
			errs[i] = errUnreachable
		case !c.log.allows(txn):
			errs[i] = store.ErrConflict
		default:
			c.decoded[c.log.revision()+1] = txn.Decoded
			c.commit(ctx, txn, view)
		}
	}
	if c.doomed {
		c.crash()
	}
	if c.unreachable(c.weather.doubt) {
		c.saw("commit left in doubt")
		return slices.Repeat([]error{errUnreachable}, len(txns))
	}
	// What the mirror skips never gets its resourceVersion, so there is no answer to give.
	skips := c.dropped && c.seen < c.log.revision()
	if c.catchUp(c.log.revision()); skips {
		return slices.Repeat([]error{errUnreachable}, len(txns))
	}
	return errs
}

func (c *connection) commit(ctx context.Context, txn store.Txn, view int64) {
	revision := c.log.append(txn.Key, slices.Clone(txn.Value))
	c.log.history = append(c.log.history, fmt.Sprintf("%d at %v by %s: %s %x", revision, c.elapsed(), c.name, txn.Key, crc32.ChecksumIEEE(txn.Value)))
	obj, _ := txn.Decoded.(object.Object)
	if obj != nil {
		c.log.stamps[revision] = writeNumber(obj)
	}
	c.judge(change{path: txn.Key, old: c.state.put(txn.Key, obj, revision), obj: obj, server: c.server, author: authorOf(ctx), view: view})
	for _, s := range c.servers {
		if s.backend != nil {
			s.backend.deliver()
		}
	}
}

// stray has transactions that got no answer reach a shared log much later, unless a barrier comes first.
func (c *connection) stray(ctx context.Context, txns []store.Txn, view int64) {
	if len(c.servers) == 1 || !c.exposed {
		return
	}
	barriers := c.barriers
	c.later(c.upTo(pick(c.run, 20*time.Second, 2*leaseDuration)), func() {
		for _, txn := range txns {
			if c.barriers == barriers && c.log.allows(txn) {
				c.saw("commit landed late")
				c.tell("a commit that %s sent at revision %d arrives", c.name, view)
				c.commit(ctx, txn, view)
			}
		}
	})
}

// interject lets a user write to another server after this one has prepared its commit.
func (c *connection) interject(txn store.Txn) {
	var take func()
	switch obj, _ := txn.Decoded.(object.Object); {
	case !c.exposed:
	case c.ambush && txn.Revision == 0 && obj != nil && slices.Contains(namespaces, obj.GetNamespace()):
		c.ambush = false
		take = func() {
			c.delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: obj.GetNamespace()}}, metav1.DeleteOptions{})
		}
	case c.interjection != nil && c.chance(0.3):
		take, c.interjection = c.interjection, nil
	}
	if take != nil {
		c.busy = append(c.busy, c.server)
		c.saw("write cut into")
		take()
		c.busy = c.busy[:len(c.busy)-1]
	}
}

func (c *connection) Barrier(context.Context) error {
	if c.unreachable(c.weather.refuse) {
		return errUnreachable
	}
	c.barriers++
	c.catchUp(c.log.revision())
	return nil
}

func (c *connection) unreachable(probability float64) bool {
	return c.cut || c.closed || c.failure != nil || c.exposed && c.chance(probability)
}

// deliver has the mirror see what the log holds now, after the server's lag.
func (c *connection) deliver() {
	if c.delivering || c.seen == c.log.revision() {
		return
	}
	c.delivering = true
	upTo := c.log.revision()
	c.clock.AfterFunc(c.upTo(c.lag), func() {
		if c.delivering = false; !c.cut && !c.closed {
			c.catchUp(upTo)
			c.deliver()
		}
	})
}

func (c *connection) catchUp(revision int64) {
	if c.dropped && c.seen < revision {
		c.skip()
	}
	for c.seen < revision {
		c.seen++
		entry := c.log.at(c.seen)
		entry.Decoded = c.decoded[c.seen]
		delete(c.decoded, c.seen)
		if err := c.mirror.Apply(entry); err != nil {
			c.fail("mirrors", "%s cannot apply %s: %v", c.name, entry.Key, err)
		}
	}
}

// skip jumps to the present, in the order of keys and not of commits.
func (c *connection) skip() {
	c.saw("watch dropped")
	c.tell("%s skips from revision %d", c.name, c.seen)
	changed := where(c.log.snapshot(), func(entry store.Entry) bool { return c.mirror.Revision(entry.Key) != entry.Revision })
	for _, key := range c.mirror.Keys() {
		if _, exists := c.log.current[key]; !exists {
			changed = append(changed, store.Entry{Key: key})
		}
	}
	c.dropped, c.seen = false, c.log.revision()
	clear(c.decoded)
	if err := c.mirror.Skip(changed, c.seen); err != nil {
		c.fail("mirrors", "%s cannot skip: %v", c.name, err)
	}
}

func (c *connection) Close() error {
	c.closed = true
	return nil
}
