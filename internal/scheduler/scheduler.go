// Package scheduler assigns Pods to nodes.
package scheduler

import "github.com/proa-project/proa/internal/loop"

// Run is the scheduler as a component.
func Run(env *loop.Env) {}
