package kinds

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

type signingRequest = certificatesv1.CertificateSigningRequest

// CertificateSigningRequest asks a signer for a certificate. The funnel fills in who asks.
var CertificateSigningRequest = define(Info{
	Group: certificatesv1.GroupName, Version: "v1", Kind: "CertificateSigningRequest", Plural: "certificatesigningrequests", ShortNames: []string{"csr"},
	FixedSpec: true,
}, Rules[*signingRequest]{
	PrepareCreate:  func(r *signingRequest, _ time.Time) { r.Status = certificatesv1.CertificateSigningRequestStatus{} },
	PrepareUpdate:  func(r, old *signingRequest) { r.Spec, r.Status = old.Spec, old.Status },
	ValidateCreate: validateSigningRequest,
	ValidateUpdate: revalidate(validateSigningRequest, nil),
	Subresources: map[string]Subresource[*signingRequest]{
		"approval": {
			Ignores: []string{"spec"},
			Prepare: func(r, old *signingRequest) { r.Spec, r.Status.Certificate = old.Spec, old.Status.Certificate },
			Stamp:   stampSigningConditions, Validate: validateSigningStatus,
		},
		"status": {Ignores: []string{"spec"}, Prepare: keepVerdicts, Stamp: stampSigningConditions, Validate: validateSigningStatus},
	},
	Columns: columns{
		nameColumn, ageColumn, column("SignerName", "Who is to sign."), column("Requestor", "Who asked."),
		column("RequestedDuration", "How long the certificate should last."), column("Condition", "How the request stands."),
	},
	Row: signingRequestRow,
	Fields: map[string]func(*signingRequest) string{
		"spec.signerName": func(r *signingRequest) string { return r.Spec.SignerName },
	},
})

func signingCondition(r *signingRequest, sort certificatesv1.RequestConditionType) *certificatesv1.CertificateSigningRequestCondition {
	for i := range r.Status.Conditions {
		if r.Status.Conditions[i].Type == sort {
			return &r.Status.Conditions[i]
		}
	}
	return nil
}

// keepVerdicts keeps a signer from rewording an approval or a denial.
func keepVerdicts(r, old *signingRequest) {
	r.Spec = old.Spec
	for _, sort := range []certificatesv1.RequestConditionType{certificatesv1.CertificateApproved, certificatesv1.CertificateDenied} {
		switch now, before := signingCondition(r, sort), signingCondition(old, sort); {
		case now != nil && before != nil:
			*now = *before
		case now != nil || before != nil:
			r.Status.Conditions = slices.DeleteFunc(r.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool { return c.Type == sort })
			if before != nil {
				r.Status.Conditions = append(r.Status.Conditions, *before)
			}
		}
	}
}

func stampSigningConditions(r, old *signingRequest, now time.Time) {
	stamp := metav1.NewTime(now).Rfc3339Copy()
	for i := range r.Status.Conditions {
		c := &r.Status.Conditions[i]
		if before := signingCondition(old, c.Type); before != nil && before.Status == c.Status {
			fill.Zero(&c.LastTransitionTime, before.LastTransitionTime)
		}
		fill.Zero(&c.LastTransitionTime, stamp)
		fill.Zero(&c.LastUpdateTime, stamp)
	}
}

func validateSigningRequest(r *signingRequest) field.ErrorList {
	errs, spec, seen := checkCoreMeta(&r.ObjectMeta, clusterScoped, isPathSegment), &r.Spec, sets.Set[certificatesv1.KeyUsage]{}
	if err := verifyRequestPEM(spec.Request); err != nil {
		errs.Invalid(specPath.Child("request"), spec.Request, err.Error())
	}
	if len(spec.Usages) == 0 {
		errs.Required(specPath.Child("usages"), "")
	}
	for i, usage := range spec.Usages {
		at := specPath.Child("usages").Index(i)
		check.OneOf(&errs, at, usage, "any", "cert sign", "client auth", "code signing", "content commitment", "crl sign", "decipher only",
			"digital signature", "email protection", "encipher only", "ipsec end system", "ipsec tunnel", "ipsec user", "key agreement", "key encipherment",
			"data encipherment", "microsoft sgc", "netscape sgc", "ocsp signing", "s/mime", "server auth", "signing", "timestamping")
		if check.Repeats(seen, usage) {
			errs.Duplicate(at, usage)
		}
	}
	errs.RequiredText(specPath.Child("signerName"), spec.SignerName, isSignerName)
	if seconds := ptr.Deref(spec.ExpirationSeconds, 600); seconds < 600 {
		errs.Invalid(specPath.Child("expirationSeconds"), seconds, "may not specify a duration less than 600 seconds (10 minutes)")
	}
	return errs.List
}

func verifyRequestPEM(text []byte) error {
	block, _ := pem.Decode(text)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return errors.New("PEM block type must be CERTIFICATE REQUEST")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return err
	}
	return request.CheckSignature()
}

func isSignerName(name string) []string {
	domain, rest, _ := strings.Cut(name, "/")
	switch {
	case name == "kubernetes.io/legacy-unknown":
		return []string{"the legacy signerName is not allowed via this API version"}
	case strings.Count(name, "/") != 1:
		return []string{"must be a fully qualified domain and path of the form 'example.com/signer-name'"}
	case !strings.Contains(domain, "."):
		return []string{"should be a domain with at least two segments separated by dots"}
	}
	reasons := content.IsDNS1123Subdomain(domain)
	for label := range strings.SplitSeq(rest, ".") {
		reasons = append(reasons, content.IsDNS1123Subdomain(label)...)
	}
	return reasons
}

func validateSigningStatus(r, old *signingRequest) field.ErrorList {
	errs, list, seen := checkMetaUpdate(&r.ObjectMeta, &old.ObjectMeta), statusPath.Child("conditions"), sets.Set[certificatesv1.RequestConditionType]{}
	final := []certificatesv1.RequestConditionType{certificatesv1.CertificateApproved, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed}
	for i, c := range r.Status.Conditions {
		at, allowed := list.Index(i), []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown}
		if slices.Contains(final, c.Type) {
			allowed = allowed[1:2]
		}
		errs.Present(at.Child("type"), string(c.Type))
		check.RequiredOneOf(&errs, at.Child("status"), c.Status, allowed...)
		if check.Repeats(seen, c.Type) {
			errs.Duplicate(at.Child("type"), c.Type)
		}
	}
	if seen.HasAll(final[:2]...) {
		errs.Invalid(list, certificatesv1.CertificateDenied, "Approved and Denied conditions are mutually exclusive")
	}
	for _, sort := range final {
		if signingCondition(old, sort) != nil && !seen.Has(sort) {
			errs.Forbidden(list, fmt.Sprintf("updates may not remove a condition of type %q", sort))
		}
	}
	switch at, issued := statusPath.Child("certificate"), r.Status.Certificate; {
	case slices.Equal(issued, old.Status.Certificate):
	case len(old.Status.Certificate) > 0:
		errs.Forbidden(at, "updates may not modify existing certificate content")
	default:
		errs.Invalid(at, "<certificate data>", isCertificateChain(issued)...)
	}
	return errs.List
}

func isCertificateChain(text []byte) []string {
	block, rest := pem.Decode(text)
	if block == nil {
		return []string{"must contain at least one CERTIFICATE PEM block"}
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			return []string{fmt.Sprintf("only CERTIFICATE PEM blocks are allowed, found %q", block.Type)}
		}
		if len(block.Headers) > 0 {
			return []string{"no PEM block headers are permitted"}
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return []string{err.Error()}
		}
	}
	return nil
}

func signingRequestRow(r *signingRequest, now time.Time) metav1.TableRow {
	state, lifetime := "Pending", none
	if signingCondition(r, certificatesv1.CertificateDenied) != nil {
		state = "Denied"
	} else if signingCondition(r, certificatesv1.CertificateApproved) != nil {
		state = "Approved"
	}
	if signingCondition(r, certificatesv1.CertificateFailed) != nil {
		state += ",Failed"
	}
	if len(r.Status.Certificate) > 0 {
		state += ",Issued"
	}
	if seconds := r.Spec.ExpirationSeconds; seconds != nil {
		lifetime = duration.HumanDuration(time.Duration(*seconds) * time.Second)
	}
	return row(r.Name, age(r.CreationTimestamp, now), r.Spec.SignerName, r.Spec.Username, lifetime, state)
}
