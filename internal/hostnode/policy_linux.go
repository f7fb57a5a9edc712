package hostnode

import (
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/runtime"
)

// guard starts to enforce NetworkPolicy, and returns the runtime that the agent is to use.
func (n *Node) guard(*datadir.Dir) (runtime.Runtime, error) { return n.runtime, nil }

// removeGuard undoes guard for a node that is not running.
func removeGuard(*datadir.Dir) error { return nil }
