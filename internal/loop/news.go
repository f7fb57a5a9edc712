package loop

// News remembers what a component last said about each key, so that a state that lasts is
// told once however often it is decided on.
type News[K comparable] map[K]string

// Is reports whether an event differs from the last under its key, and makes it the last.
func (n News[K]) Is(key K, event Event) bool {
	last := n[key]
	n[key] = string(event.Object.GetUID()) + event.Reason + event.Message
	return n[key] != last
}

// Tell returns a plan that records an event if it is news.
func (n News[K]) Tell(key K, event Event) Plan {
	if !n.Is(key, event) {
		return Plan{}
	}
	return Do(Record(event))
}
