package admission

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/storage"
)

// defaultStorageClass gives the default class to a new claim that says nothing of classes.
func defaultStorageClass(_ context.Context, r *Request) error {
	claim, is := created[*corev1.PersistentVolumeClaim](r)
	if is && storage.Classless(claim) {
		claim.Spec.StorageClassName = storage.DefaultClass(list[*storagev1.StorageClass](r, ""))
	}
	return nil
}

// defaultIngressClass does the same for an Ingress, but does not choose among several. The
// built-in class is about to give way if there is another.
func defaultIngressClass(_ context.Context, r *Request) error {
	ingress, is := created[*networkingv1.Ingress](r)
	if !is || ingress.Spec.IngressClassName != nil || metav1.HasAnnotation(ingress.ObjectMeta, "kubernetes.io/ingress.class") {
		return nil
	}
	var marked []string
	for _, class := range list[*networkingv1.IngressClass](r, "") {
		if class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true" {
			marked = append(marked, class.Name)
		}
	}
	if len(marked) > 1 {
		marked = slices.DeleteFunc(marked, func(name string) bool { return name == "proa" })
	}
	if len(marked) > 1 {
		return r.Forbid("%d default IngressClasses were found (%s): set spec.ingressClassName", len(marked), strings.Join(marked, ", "))
	} else if len(marked) == 1 {
		ingress.Spec.IngressClassName = &marked[0]
	}
	return nil
}
