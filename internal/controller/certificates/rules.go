package certificates

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/auth"
)

type usages = []certificatesv1.KeyUsage

const (
	clientAuth   = certificatesv1.UsageClientAuth
	serverAuth   = certificatesv1.UsageServerAuth
	signature    = certificatesv1.UsageDigitalSignature
	encipherment = certificatesv1.UsageKeyEncipherment
)

// signers holds what each of the built-in signers demands of a request.
var signers = map[string]func(*x509.CertificateRequest, usages) error{
	certificatesv1.KubeAPIServerClientSignerName:        checkClient,
	certificatesv1.KubeAPIServerClientKubeletSignerName: checkNodeClient,
	certificatesv1.KubeletServingSignerName:             checkNodeServer,
}

// examine returns what a request to a built-in signer asks for, unless that breaks its rules.
func examine(r *request) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(r.Spec.Request) // the API has checked it, and its signature
	asked, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	return asked, signers[r.Spec.SignerName](asked, r.Spec.Usages)
}

func checkClient(_ *x509.CertificateRequest, asked usages) error {
	for _, usage := range asked {
		if usage != clientAuth && usage != signature && usage != encipherment {
			return fmt.Errorf("invalid usage for client certificate: %s", usage)
		}
	}
	if !slices.Contains(asked, clientAuth) {
		return fmt.Errorf("missing required usage for client certificate: %s", clientAuth)
	}
	return nil
}

func checkNodeClient(r *x509.CertificateRequest, asked usages) error {
	switch {
	case len(r.DNSNames) > 0:
		return forbiddenNames("DNS")
	case len(r.IPAddresses) > 0:
		return forbiddenNames("IP")
	}
	return checkNode(r, asked, clientAuth)
}

func checkNodeServer(r *x509.CertificateRequest, asked usages) error {
	if len(r.DNSNames)+len(r.IPAddresses) == 0 {
		return errors.New("DNS or IP subjectAltName is required")
	}
	return checkNode(r, asked, serverAuth)
}

func checkNode(r *x509.CertificateRequest, asked usages, purpose certificatesv1.KeyUsage) error {
	allowed, prefix := sets.New(purpose, signature, encipherment), auth.Node("").Name
	switch {
	case !slices.Equal(r.Subject.Organization, []string{auth.GroupNodes}):
		return errors.New("subject organization is not " + auth.GroupNodes)
	case !strings.HasPrefix(r.Subject.CommonName, prefix):
		return errors.New("subject common name does not begin with " + prefix)
	case len(r.EmailAddresses) > 0:
		return forbiddenNames("Email")
	case len(r.URIs) > 0:
		return forbiddenNames("URI")
	case !sets.New(asked...).Insert(encipherment).Equal(allowed): // only an RSA key has use for that one
		return fmt.Errorf("usages did not match %v", sets.List(allowed))
	}
	return nil
}

func forbiddenNames(sort string) error { return errors.New(sort + " subjectAltNames are not allowed") }
