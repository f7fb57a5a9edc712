package admission

import (
	"context"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
)

// nameRequester makes a new certificate request say who really sent it.
func nameRequester(_ context.Context, r *Request) error {
	if request, is := r.Object.(*certificatesv1.CertificateSigningRequest); is && r.Operation == Create {
		spec := &request.Spec
		spec.Username, spec.Groups, spec.UID, spec.Extra = r.User.Name, slices.Clone(r.User.Groups), "", nil
	}
	return nil
}
