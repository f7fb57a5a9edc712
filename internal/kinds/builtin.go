package kinds

import (
	"fmt"
	"reflect"

	"github.com/proa-project/proa/internal/object"
)

// Builtin lists the kinds that every cluster has.
var Builtin = []*Kind{
	ConfigMap, Event, Namespace, Node, Pod, RangeAllocation, Secret, Service, ServiceAccount,
	Deployment, ReplicaSet,
	Lease,
	EndpointSlice,
	IPAddress,
}

var byType = func() map[reflect.Type]*Kind {
	index := map[reflect.Type]*Kind{}
	for _, kind := range Builtin {
		index[reflect.TypeOf(kind.New())] = kind
	}
	return index
}()

// Of returns the built-in kind of obj, which may be a nil pointer of the right type.
// Asking about any other type is a bug, and panics.
func Of(obj object.Object) *Kind {
	kind := byType[reflect.TypeOf(obj)]
	if kind == nil {
		panic(fmt.Sprintf("%T is not a built-in kind", obj))
	}
	return kind
}
