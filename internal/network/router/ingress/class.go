package ingress

import (
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/object"
)

const (
	classAnnotation   = "kubernetes.io/ingress.class"
	defaultAnnotation = networkingv1.AnnotationIsDefaultIngressClass
)

// ClassOf returns the class that an Ingress belongs to, or nil.
func ClassOf(r object.Reader, in *networkingv1.Ingress) *networkingv1.IngressClass {
	name, named := in.Annotations[classAnnotation]
	if in.Spec.IngressClassName != nil {
		name, named = *in.Spec.IngressClassName, true
	}
	if named {
		return refs.Get[*networkingv1.IngressClass](r, object.Key{Name: name})
	}
	// It was made while no class was the default.
	if marked := defaults(r); len(marked) == 1 {
		return marked[0]
	}
	return nil
}

// Ours reports whether the router serves a class.
func Ours(class *networkingv1.IngressClass) bool {
	return class != nil && class.Spec.Controller == refs.Controller
}

func defaults(r object.Reader) []*networkingv1.IngressClass {
	return slices.DeleteFunc(refs.List[*networkingv1.IngressClass](r, object.Query{}), func(class *networkingv1.IngressClass) bool {
		return class.Annotations[defaultAnnotation] != "true"
	})
}

// MendClass returns the router's own class as it should be, or nil if it is so. It is the
// default while no other class is, unless a user has said "false" to that.
func MendClass(r object.Reader) *networkingv1.IngressClass {
	rivalled := slices.ContainsFunc(defaults(r), func(class *networkingv1.IngressClass) bool { return class.Name != refs.Class })
	class := refs.Get[*networkingv1.IngressClass](r, object.Key{Name: refs.Class})
	if class == nil {
		class = &networkingv1.IngressClass{ObjectMeta: metav1.ObjectMeta{Name: refs.Class}, Spec: networkingv1.IngressClassSpec{Controller: refs.Controller}}
	} else if mark, marked := class.Annotations[defaultAnnotation]; !Ours(class) || marked != rivalled || marked && mark != "true" {
		return nil
	}
	class = object.Shallow(class)
	class.Annotations = maps.Clone(class.Annotations)
	if delete(class.Annotations, defaultAnnotation); !rivalled {
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, defaultAnnotation, "true")
	}
	return class
}
