package kinds

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// Secret holds credentials. Its type says which keys it must have.
var Secret = define(Info{
	Version: "v1", Kind: "Secret", Plural: "secrets", Namespaced: true,
}, Rules[*corev1.Secret]{
	Default: func(s *corev1.Secret) {
		fill.Zero(&s.Type, corev1.SecretTypeOpaque)
		if s.Data == nil && len(s.StringData) > 0 {
			s.Data = map[string][]byte{}
		}
		for key, value := range s.StringData {
			s.Data[key] = []byte(value)
		}
		s.StringData = nil
	},
	ValidateCreate: validateSecret,
	ValidateUpdate: revalidate(validateSecret, func(errs *check.Errors, s, old *corev1.Secret) {
		errs.Immutable(field.NewPath("type"), s.Type, old.Type)
		if ptr.Deref(old.Immutable, false) {
			checkFrozen(errs, "immutable", ptr.Deref(s.Immutable, false))
			checkFrozen(errs, "data", maps.EqualFunc(s.Data, old.Data, bytes.Equal))
		}
	}),
	Warnings: func(s, _ *corev1.Secret) []string {
		if s.Type == corev1.SecretTypeTLS {
			if _, err := tls.X509KeyPair(s.Data[corev1.TLSCertKey], s.Data[corev1.TLSPrivateKeyKey]); err != nil {
				return []string{err.Error()}
			}
		}
		return nil
	},
	Columns: columns{nameColumn, column("Type", "What the secret is for."), column("Data", "The number of keys."), ageColumn},
	Row: func(s *corev1.Secret, now time.Time) metav1.TableRow {
		return row(s.Name, string(s.Type), int64(len(s.Data)), age(s.CreationTimestamp, now))
	},
	Fields: map[string]func(*corev1.Secret) string{"type": func(s *corev1.Secret) string { return string(s.Type) }},
})

func validateSecret(s *corev1.Secret) field.ErrorList {
	errs, data := checkCoreMeta(&s.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain), field.NewPath("data")
	if checkKeys(&errs, "data", s.Data) > corev1.MaxSecretSize {
		errs.Add(field.TooLong(data, "", corev1.MaxSecretSize))
	}
	require := func(key string) bool {
		_, present := s.Data[key]
		if !present {
			errs.Required(data.Key(key), "")
		}
		return present
	}
	requireJSON := func(key string) {
		if require(key) {
			if err := json.Unmarshal(s.Data[key], new(map[string]any)); err != nil {
				errs.Invalid(data.Key(key), "<secret contents redacted>", err.Error())
			}
		}
	}
	switch s.Type {
	case corev1.SecretTypeServiceAccountToken:
		errs.Present(metadataPath.Child("annotations").Key(corev1.ServiceAccountNameKey), s.Annotations[corev1.ServiceAccountNameKey])
	case corev1.SecretTypeDockercfg:
		requireJSON(corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		requireJSON(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth: // either key will do
		if _, password := s.Data[corev1.BasicAuthPasswordKey]; !password && !require(corev1.BasicAuthUsernameKey) {
			require(corev1.BasicAuthPasswordKey)
		}
	case corev1.SecretTypeSSHAuth:
		errs.Present(data.Key(corev1.SSHAuthPrivateKey), string(s.Data[corev1.SSHAuthPrivateKey]))
	case corev1.SecretTypeTLS:
		require(corev1.TLSCertKey)
		require(corev1.TLSPrivateKeyKey)
	}
	return errs.List
}
