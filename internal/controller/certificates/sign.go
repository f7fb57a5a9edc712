package certificates

import (
	"context"
	"crypto/x509"
	"math"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Signer returns the controller of the built-in signers.
func Signer(authority *auth.Authority) loop.Component {
	return func(env *loop.Env) {
		follow(env, func(r *request) loop.Plan { return sign(r, authority) })
	}
}

func sign(r *request, authority *auth.Authority) loop.Plan {
	if signers[r.Spec.SignerName] == nil || len(r.Status.Certificate) > 0 ||
		conditionOf(r, certificatesv1.CertificateApproved) == nil || conditionOf(r, certificatesv1.CertificateFailed) != nil {
		return loop.Plan{}
	}
	asked, err := examine(r)
	if err != nil {
		return loop.Do(loop.Write(client.UpdateStatus(withCondition(r, certificatesv1.CertificateFailed, "SignerValidationFailure", err.Error()))))
	}
	issued, lifetime := object.Shallow(r), time.Duration(ptr.Deref(r.Spec.ExpirationSeconds, math.MaxInt32))*time.Second
	return loop.Do(loop.Effect(func(context.Context) (err error) {
		issued.Status.Certificate, err = authority.Sign(templateFor(asked, r.Spec.Usages), asked.PublicKey, lifetime)
		return err
	})).Then(loop.Write(client.UpdateStatus(issued)))
}

// templateFor takes only names from a request. Its extensions could make it an authority.
func templateFor(asked *x509.CertificateRequest, wanted usages) *x509.Certificate {
	template := &x509.Certificate{
		Subject: asked.Subject, BasicConstraintsValid: true,
		DNSNames: asked.DNSNames, IPAddresses: asked.IPAddresses, EmailAddresses: asked.EmailAddresses, URIs: asked.URIs,
	}
	for _, usage := range wanted {
		switch usage {
		case signature:
			template.KeyUsage |= x509.KeyUsageDigitalSignature
		case encipherment:
			template.KeyUsage |= x509.KeyUsageKeyEncipherment
		case clientAuth:
			template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
		case serverAuth:
			template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		}
	}
	return template
}
