package crd

import (
	"crypto/x509"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
)

const (
	yes = apiextensionsv1.ConditionTrue
	no  = apiextensionsv1.ConditionFalse
)

// name is a word that only one definition of a group may hold. Kinds and resources do not clash.
type name struct {
	word   string
	isKind bool
}

// holders maps each name to the definition that holds it.
type holders map[name]string

func (h holders) add(holder string, names apiextensionsv1.CustomResourceDefinitionNames) {
	for _, word := range append([]string{names.Plural, names.Singular}, names.ShortNames...) {
		h[name{word, false}] = holder
	}
	h[name{names.Kind, true}], h[name{names.ListKind, true}] = holder, holder
}

// grant returns the names that d is to hold: those that it asks for where they are free, and
// otherwise those that it has.
func (h holders) grant(d *definition) (apiextensionsv1.CustomResourceDefinitionNames, condition) {
	wanted, granted := d.Spec.Names, d.Status.AcceptedNames
	verdict := condition{Type: apiextensionsv1.NamesAccepted, Status: yes, Reason: "NoConflicts", Message: "no conflicts found"}
	free := func(reason string, isKind bool, had []string, words ...string) bool {
		var clashes []error
		for _, word := range words {
			if holder, held := h[name{word, isKind}]; held && holder != d.Name && !slices.Contains(had, word) {
				clashes = append(clashes, fmt.Errorf("%q is already in use", word))
			}
		}
		if clashes != nil {
			verdict.Status, verdict.Reason, verdict.Message = no, reason, utilerrors.NewAggregate(clashes).Error()
		}
		return clashes == nil
	}
	take := func(reason string, isKind bool, have *string, want string) {
		if free(reason, isKind, []string{*have}, want) {
			*have = want
		}
	}
	take("PluralConflict", false, &granted.Plural, wanted.Plural)
	take("SingularConflict", false, &granted.Singular, wanted.Singular)
	if free("ShortNamesConflict", false, granted.ShortNames, wanted.ShortNames...) {
		granted.ShortNames = wanted.ShortNames
	}
	take("KindConflict", true, &granted.Kind, wanted.Kind)
	take("ListKindConflict", true, &granted.ListKind, wanted.ListKind)
	granted.Categories = wanted.Categories
	return granted, verdict
}

// established never takes back what it has given.
func established(d *definition, namesAccepted condition) condition {
	const which = apiextensionsv1.Established
	switch {
	case apihelpers.IsCRDConditionTrue(d, which):
		return *apihelpers.FindCRDCondition(d, which)
	case namesAccepted.Status != yes:
		return condition{Type: which, Status: no, Reason: "NotAccepted", Message: "not all names are accepted"}
	case hasInvalidBundle(d.Spec.Conversion):
		return condition{Type: which, Status: no, Reason: "InvalidCABundle", Message: "The conversion webhook CABundle is invalid"}
	}
	return condition{Type: which, Status: yes, Reason: "InitialNamesAccepted", Message: "the initial names have been accepted"}
}

func hasInvalidBundle(conversion *apiextensionsv1.CustomResourceConversion) bool {
	if conversion == nil || conversion.Webhook == nil || conversion.Webhook.ClientConfig == nil {
		return false
	}
	bundle := conversion.Webhook.ClientConfig.CABundle
	return len(bundle) > 0 && !x509.NewCertPool().AppendCertsFromPEM(bundle)
}

// approval says whether a definition in one of Kubernetes' own groups was approved.
func approval(d *definition) (c condition, needed bool) {
	if !apihelpers.IsProtectedCommunityGroup(d.Spec.Group) {
		return c, false
	}
	state, message := apihelpers.GetAPIApprovalState(d.Annotations)
	c = condition{Type: apiextensionsv1.KubernetesAPIApprovalPolicyConformant, Status: no, Message: message}
	switch state {
	case apihelpers.APIApproved:
		c.Status, c.Reason = yes, "ApprovedAnnotation"
	case apihelpers.APIApprovalBypassed:
		c.Reason = "UnapprovedAnnotation"
	case apihelpers.APIApprovalMissing:
		c.Reason = "MissingAnnotation"
	default:
		c.Reason = "InvalidAnnotation"
	}
	return c, true
}
