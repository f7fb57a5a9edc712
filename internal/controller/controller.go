// Package controller lists the built-in controllers. Each has a package of its own.
package controller

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/authn"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/crd"
	"github.com/proa-project/proa/internal/controller/deployment"
	"github.com/proa-project/proa/internal/controller/endpointslice"
	"github.com/proa-project/proa/internal/controller/eventttl"
	"github.com/proa-project/proa/internal/controller/garbagecollector"
	"github.com/proa-project/proa/internal/controller/horizontal"
	"github.com/proa-project/proa/internal/controller/namespace"
	"github.com/proa-project/proa/internal/controller/nodelifecycle"
	"github.com/proa-project/proa/internal/controller/podgc"
	"github.com/proa-project/proa/internal/controller/policystatus"
	"github.com/proa-project/proa/internal/controller/replicaset"
	"github.com/proa-project/proa/internal/controller/roleaggregation"
	"github.com/proa-project/proa/internal/controller/rootca"
	"github.com/proa-project/proa/internal/controller/selfdescription"
	"github.com/proa-project/proa/internal/controller/serviceaccount"
	"github.com/proa-project/proa/internal/controller/tainteviction"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/metrics"
)

// Config holds what controllers need to know besides the API's objects.
type Config struct {
	Authority     *auth.Authority
	Authenticator *authn.Authenticator
	// Beating reports whether a node is known to be alive, however old its heartbeat. On the
	// virtual clock that spares simulated nodes a write every ten seconds.
	Beating func(*corev1.Node) bool
	// Scaling returns what an autoscaler reads besides objects, with the rights of a user.
	Scaling func(*auth.User) (client.ScaleReader, metrics.Source)
}

// Controller is a component with upstream's name for it.
type Controller struct {
	Name string
	// Account is the ServiceAccount of kube-system that it writes as. Without one, it writes
	// as the controller manager itself.
	Account   string
	Component loop.Component
}

// All returns the controllers in the order in which they start.
func All(config Config) []Controller {
	return slices.Concat(ofIdentities(config), ofLimits(), ofBatches(), ofSets(), ofClaims(), []Controller{
		{"serviceaccount-controller", "service-account-controller", serviceaccount.Run},
		{"root-ca-certificate-publisher-controller", "root-ca-cert-publisher", rootca.Publisher(config.Authority.Certificate)},
		{"clusterrole-aggregation-controller", "clusterrole-aggregation-controller", roleaggregation.Run},
		{"deployment-controller", "deployment-controller", deployment.Run},
		{"replicaset-controller", "replicaset-controller", replicaset.Run},
		{"horizontal-pod-autoscaler-controller", "horizontal-pod-autoscaler", horizontal.Component(config.Scaling(auth.Controller("horizontal-pod-autoscaler")))},
		{"node-lifecycle-controller", "node-controller", nodelifecycle.Component(config.Beating)},
		{"taint-eviction-controller", "node-controller", tainteviction.Run},
		{"pod-garbage-collector-controller", "pod-garbage-collector", podgc.Run},
		{"endpointslice-controller", "endpointslice-controller", endpointslice.Run},
		{"endpoints-controller", "endpoint-controller", endpointslice.RunLegacy},
		{"endpointslice-mirroring-controller", "endpointslicemirroring-controller", endpointslice.RunMirroring},
		{"namespace-controller", "namespace-controller", namespace.Run},
		{"garbage-collector-controller", "generic-garbage-collector", garbagecollector.Run},
		{"validatingadmissionpolicy-status-controller", "validatingadmissionpolicy-status-controller", policystatus.Run},
	})
}

// OfTheServer returns the controllers that are part of the API itself, and so always run.
func OfTheServer(facts selfdescription.Facts, eventTTL time.Duration) []Controller {
	return []Controller{
		{"event-ttl-controller", "", eventttl.Component(eventTTL)},
		{"self-description", "", selfdescription.Component(facts)},
		{"custom-resource-definitions", "", crd.Run},
	}
}

// User returns the identity that the controller writes under.
func (c Controller) User() *auth.User {
	if c.Account == "" {
		return auth.ControllerManager
	}
	return auth.Controller(c.Account)
}
