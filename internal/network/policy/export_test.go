package policy

// Size counts the chains, sets and elements that a change adds or removes.
func (c *Change) Size() int {
	return len(c.newChains) + len(c.oldChains) + len(c.newSets) + len(c.oldSets) + len(c.added) + len(c.removed)
}

// Whole reports whether a change replaces everything.
func (c *Change) Whole() bool { return c.whole }
