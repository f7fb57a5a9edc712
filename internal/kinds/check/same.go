package check

import (
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
)

// Copyable is a pointer to a part of an API object.
type Copyable[S any] interface {
	*S
	DeepCopy() *S
}

// Same reports whether two parts of API objects mean the same. It writes to neither:
// comparing quantities can, so parts that are not plainly identical are compared as copies.
func Same[S any, T Copyable[S]](a, b T) bool {
	return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a.DeepCopy(), b.DeepCopy())
}
