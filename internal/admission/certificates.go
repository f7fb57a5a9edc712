package admission

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

// nameRequester makes a new certificate request say who really sent it.
func nameRequester(_ context.Context, r *Request) error {
	if request, is := created[*certificatesv1.CertificateSigningRequest](r); is {
		spec, user := &request.Spec, r.User
		spec.Username, spec.Groups, spec.UID = user.Name, slices.Clone(user.Groups), user.UID
		spec.Extra = auth.CopyExtra[certificatesv1.ExtraValue](user.Extra)
	}
	return nil
}

func checkApprover(ctx context.Context, r *Request) error {
	if old, is := r.Old.(*certificatesv1.CertificateSigningRequest); is && r.Subresource == "approval" {
		return checkRightOverSigner(ctx, r, "approve", old.Spec.SignerName)
	}
	return nil
}

func checkSigner(ctx context.Context, r *Request) error {
	old, is := r.Old.(*certificatesv1.CertificateSigningRequest)
	if !is || r.Subresource != "status" {
		return nil
	}
	status := r.Object.(*certificatesv1.CertificateSigningRequest).Status
	if bytes.Equal(status.Certificate, old.Status.Certificate) && object.Equal(status.Conditions, old.Status.Conditions) {
		return nil
	}
	return checkRightOverSigner(ctx, r, "sign", old.Spec.SignerName)
}

// checkRightOverSigner accepts a right over the signer, or over all of its domain.
func checkRightOverSigner(ctx context.Context, r *Request, verb, signer string) error {
	domain, _, _ := strings.Cut(signer, "/")
	for _, name := range []string{signer, domain + "/*"} {
		action := auth.Action{User: r.User, Verb: verb, Resource: certificatesv1.Resource("signers"), Version: "*", Key: object.Key{Name: name}}
		if r.Cluster.Authorize(ctx, action).Allowed {
			return nil
		}
	}
	return r.Forbid("user not permitted to %s requests with signerName %q", verb, signer)
}

// checkSubject refuses to ask for a client certificate that no one could take rights from.
func checkSubject(_ context.Context, r *Request) error {
	request, is := created[*certificatesv1.CertificateSigningRequest](r)
	if !is || request.Spec.SignerName != certificatesv1.KubeAPIServerClientSignerName {
		return nil
	}
	block, _ := pem.Decode(request.Spec.Request) // validation has found one
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return r.Forbid("failed to parse CSR: %w", err)
	}
	if slices.Contains(parsed.Subject.Organization, auth.GroupMasters) {
		return r.Forbid("use of %s signer with %s group is not allowed", request.Spec.SignerName, auth.GroupMasters)
	}
	return nil
}
