package gateway

import (
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/object"
)

// features are in order, as the API wants. The conformance suite runs the tests of each.
var features = []v1.FeatureName{
	"GRPCRoute", "GRPCRouteNamedRouteRule", "Gateway", "GatewayAddressEmpty", "GatewayHTTPListenerIsolation",
	"GatewayHTTPSListenerDetectMisdirectedRequests", "GatewayInfrastructure", "GatewayPort8080", "GatewayStaticAddresses",
	"HTTPRoute", "HTTPRoute303RedirectStatusCode", "HTTPRoute307RedirectStatusCode", "HTTPRoute308RedirectStatusCode",
	"HTTPRouteBackendProtocolH2C", "HTTPRouteBackendProtocolWebSocket", "HTTPRouteBackendRequestHeaderModification",
	"HTTPRouteBackendTimeout", "HTTPRouteCORS", "HTTPRouteDestinationPortMatching", "HTTPRouteHostRewrite",
	"HTTPRouteMethodMatching", "HTTPRouteNamedRouteRule", "HTTPRouteParentRefPort", "HTTPRoutePathRedirect",
	"HTTPRoutePathRewrite", "HTTPRoutePortRedirect", "HTTPRouteQueryParamMatching", "HTTPRouteRequestMirror",
	"HTTPRouteRequestMultipleMirrors", "HTTPRouteRequestPercentageMirror", "HTTPRouteRequestTimeout",
	"HTTPRouteResponseHeaderModification", "HTTPRouteSchemeRedirect", "ReferenceGrant",
}

// Report is what to tell about an object.
type Report struct {
	// Status is nil if the object has the right one.
	Status   any
	Warnings []refs.Warning
}

func report(status, before any, warnings []refs.Warning) Report {
	if object.Equal(status, before) {
		status = nil
	}
	return Report{status, warnings}
}

func unreadable(obj object.Object, err error) Report {
	return Report{Warnings: []refs.Warning{{Object: obj, Reason: "Unreadable", Message: err.Error()}}}
}

// Class judges a GatewayClass.
func (w World) Class(obj object.Object) Report {
	class, err := decode[v1.GatewayClass](w, obj)
	if err != nil {
		return unreadable(obj, err)
	} else if class.Spec.ControllerName != refs.Controller {
		return Report{}
	}
	status := v1.GatewayClassStatus{Conditions: w.stamp(class.Generation, class.Status.Conditions, holds(accepted, classFlaw(class)))}
	for _, name := range features {
		status.SupportedFeatures = append(status.SupportedFeatures, v1.SupportedFeature{Name: name})
	}
	return report(&status, &class.Status, nil)
}

func classFlaw(class *v1.GatewayClass) *flaw {
	if class.Spec.ParametersRef != nil {
		return flawed(v1.GatewayClassReasonInvalidParameters, "the GatewayClass %s has a parametersRef, and the router takes none", class.Name)
	}
	return nil
}

// classOf returns the class of a Gateway, if that is one of the router's.
func (w World) classOf(g *v1.Gateway) *v1.GatewayClass {
	class := get[v1.GatewayClass](w, Classes, object.Key{Name: string(g.Spec.GatewayClassName)})
	if class == nil || class.Spec.ControllerName != refs.Controller {
		return nil
	}
	return class
}
