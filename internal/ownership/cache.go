package ownership

import "sync"

// cacheBudget bounds each generation of each cache, in bytes of encoded field sets.
// Parsed, they take about ten times that.
const cacheBudget = 512 << 10

// cache remembers what was used lately. When the young generation is full it becomes the
// old one, whose entries are lost unless they are asked for again. Its zero value is ready.
type cache[K comparable, V interface{ size() int }] struct {
	mu         sync.Mutex
	young, old map[K]V
	spent      int
}

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, ok := c.young[key]
	if !ok {
		if value, ok = c.old[key]; ok {
			c.add(key, value)
		}
	}
	return value, ok
}

func (c *cache[K, V]) put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(key, value)
}

func (c *cache[K, V]) add(key K, value V) {
	const overhead = 64
	cost := value.size() + overhead
	if cost > cacheBudget/2 {
		return
	}
	if c.young == nil || c.spent+cost > cacheBudget {
		c.young, c.old, c.spent = map[K]V{}, c.young, 0
	}
	c.young[key] = value
	c.spent += cost
}

// getBytes is get without the copy that making a string of key would take.
func getBytes[V interface{ size() int }](c *cache[string, V], key []byte) (V, bool) {
	c.mu.Lock()
	value, ok := c.young[string(key)]
	c.mu.Unlock()
	if ok {
		return value, true
	}
	return c.get(string(key))
}
