// Package controller lists the built-in controllers. Each has a package of its own.
package controller

import "github.com/proa-project/proa/internal/loop"

// Config holds what controllers need to know besides the API's objects.
type Config struct {
	// RootCA is the cluster's certificate, in PEM.
	RootCA []byte
}

// Controller is a component with the name that it writes under.
type Controller struct {
	Name      string
	Component loop.Component
}

// All returns the controllers in the order in which they start.
func All(config Config) []Controller {
	return []Controller{}
}
