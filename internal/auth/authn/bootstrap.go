package authn

import (
	"crypto/subtle"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

const bootstrappers = "system:bootstrappers"

var (
	bootstrapToken = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([a-z0-9]{6})\.([a-z0-9]{16})$`) })
	bootstrapGroup = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + bootstrappers + `:[a-z0-9:-]{0,255}[a-z0-9]$`) })
)

// BootstrapExpiry returns when the token in a Secret ends, if it ever does. One whose time
// cannot be read has ended.
func BootstrapExpiry(secret *corev1.Secret) (at time.Time, expires bool) {
	stated := string(secret.Data["expiration"])
	at, _ = time.Parse(time.RFC3339, stated)
	return at, stated != ""
}

// bootstrapper returns the user of a bootstrap token that holds, or nil.
func (a *Authenticator) bootstrapper(token string) *auth.User {
	parts := bootstrapToken().FindStringSubmatch(token)
	if parts == nil {
		return nil
	}
	id, password := parts[1], parts[2]
	secret, _ := a.Cluster.Get(secrets, object.Key{Namespace: metav1.NamespaceSystem, Name: "bootstrap-token-" + id}).(*corev1.Secret)
	if secret == nil || secret.DeletionTimestamp != nil || secret.Type != corev1.SecretTypeBootstrapToken ||
		subtle.ConstantTimeCompare(secret.Data["token-secret"], []byte(password)) != 1 ||
		string(secret.Data["token-id"]) != id || string(secret.Data["usage-bootstrap-authentication"]) != "true" {
		return nil
	}
	if at, expires := BootstrapExpiry(secret); expires && !a.Now().Before(at) {
		return nil
	}
	groups := []string{bootstrappers}
	if extra := string(secret.Data["auth-extra-groups"]); extra != "" {
		for group := range strings.SplitSeq(extra, ",") {
			if !bootstrapGroup().MatchString(group) {
				return nil
			}
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return &auth.User{Name: "system:bootstrap:" + id, Groups: append(slices.Compact(groups), auth.GroupAuthenticated)}
}
