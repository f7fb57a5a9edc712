// Package dynamic is the admission that users define: policies and webhooks.
package dynamic

import (
	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/reach"
)

// Config holds what the plugins of one cluster need.
type Config struct {
	Dialer *reach.Dialer
	// Follow calls changed for each object of a collection, and then after each change to
	// one, before its writer is answered. changed must be quick and must not read the cluster.
	Follow func(collection object.Resource, changed func())
}

// Plugins returns the plugins, in the order in which they run after the built-in ones.
func Plugins(config Config) []admission.Plugin { return nil }
