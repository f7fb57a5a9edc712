package admission

import (
	"context"

	"github.com/proa-project/proa/internal/object"
)

// idleKinds are validated and stored, and then nothing acts on them. docs/compatibility.md
// lists each. A name without a resource stands for its whole group.
var idleKinds = map[object.Resource]string{
	{Group: "flowcontrol.apiserver.k8s.io"}:                "does not enforce it",
	{Group: "networking.k8s.io", Resource: "servicecidrs"}: "takes no address from it",
}

// warnOfIdleness tells whoever makes such an object that it will have no effect.
func warnOfIdleness(_ context.Context, r *Request) error {
	if r.Operation != Create || r.Subresource != "" {
		return nil
	}
	instead, idle := idleKinds[r.Resource]
	if !idle {
		instead, idle = idleKinds[object.Resource{Group: r.Resource.Group}]
	}
	if idle {
		r.Cluster.Warn("Proa stores this " + r.Kind.Kind + ", but " + instead)
	}
	return nil
}
