package kinds

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ServiceAccount is the identity that Pods run as.
var ServiceAccount = define(Info{
	Version: "v1", Kind: "ServiceAccount", Plural: "serviceaccounts", ShortNames: []string{"sa"}, Namespaced: true, ReturnsDeleted: true,
}, Rules[*corev1.ServiceAccount]{
	PrepareCreate:  func(account *corev1.ServiceAccount, _ time.Time) { keepOnlySecretNames(account) },
	PrepareUpdate:  func(account, _ *corev1.ServiceAccount) { keepOnlySecretNames(account) },
	ValidateCreate: validateServiceAccount,
	ValidateUpdate: revalidate(validateServiceAccount, nil),
	Warnings: func(account, old *corev1.ServiceAccount) []string {
		const key = "kubernetes.io/enforce-mountable-secrets"
		if metav1.HasAnnotation(account.ObjectMeta, key) && (old == nil || !metav1.HasAnnotation(old.ObjectMeta, key)) {
			return []string{"metadata.annotations[" + key + "]: deprecated in v1.32+; prefer separate namespaces to isolate access to mounted secrets"}
		}
		return nil
	},
	Columns: columns{nameColumn, column("Secrets", "The number of secrets that the account lists."), ageColumn},
	Row: func(account *corev1.ServiceAccount, now time.Time) metav1.TableRow {
		return row(account.Name, int64(len(account.Secrets)), age(account.CreationTimestamp, now))
	},
})

func keepOnlySecretNames(account *corev1.ServiceAccount) {
	for i, secret := range account.Secrets {
		account.Secrets[i] = corev1.ObjectReference{Name: secret.Name}
	}
}

func validateServiceAccount(account *corev1.ServiceAccount) field.ErrorList {
	return checkCoreMeta(&account.ObjectMeta, namespaced, apivalidation.ValidateServiceAccountName).List
}
