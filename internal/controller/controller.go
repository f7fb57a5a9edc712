// Package controller lists the built-in controllers. Each has a package of its own.
package controller

import (
	"time"

	"github.com/proa-project/proa/internal/controller/crd"
	"github.com/proa-project/proa/internal/controller/deployment"
	"github.com/proa-project/proa/internal/controller/endpointslice"
	"github.com/proa-project/proa/internal/controller/eventttl"
	"github.com/proa-project/proa/internal/controller/garbagecollector"
	"github.com/proa-project/proa/internal/controller/namespace"
	"github.com/proa-project/proa/internal/controller/policystatus"
	"github.com/proa-project/proa/internal/controller/replicaset"
	"github.com/proa-project/proa/internal/controller/rootca"
	"github.com/proa-project/proa/internal/controller/selfdescription"
	"github.com/proa-project/proa/internal/controller/serviceaccount"
	"github.com/proa-project/proa/internal/loop"
)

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
	return []Controller{
		{"serviceaccount-controller", serviceaccount.Run},
		{"root-ca-certificate-publisher-controller", rootca.Publisher(config.RootCA)},
		{"deployment-controller", deployment.Run},
		{"replicaset-controller", replicaset.Run},
		{"endpointslice-controller", endpointslice.Run},
		{"namespace-controller", namespace.Run},
		{"garbage-collector-controller", garbagecollector.Run},
		{"validatingadmissionpolicy-status-controller", policystatus.Run},
	}
}

// OfTheServer returns the controllers that are part of the API itself, and so always run.
func OfTheServer(facts selfdescription.Facts, eventTTL time.Duration) []Controller {
	return []Controller{
		{"event-ttl-controller", eventttl.Component(eventTTL)},
		{"self-description", selfdescription.Component(facts)},
		{"custom-resource-definitions", crd.Run},
	}
}
