package test

import (
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/object"
)

// masked returns an object without its signatures, which no seed decides.
func masked(obj object.Object) object.Object {
	switch signed := obj.(type) {
	case *corev1.Secret:
		if signed.Type == corev1.SecretTypeServiceAccountToken {
			signed = signed.DeepCopy()
			delete(signed.Data, corev1.ServiceAccountTokenKey)
		}
		return signed
	case *certificatesv1.CertificateSigningRequest:
		signed = signed.DeepCopy()
		signed.Status.Certificate = nil
		return signed
	}
	return obj
}
