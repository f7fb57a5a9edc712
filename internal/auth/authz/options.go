package authz

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/nodeauth"
	"github.com/proa-project/proa/internal/auth/rbac"
	"github.com/proa-project/proa/internal/configfile"
	"github.com/proa-project/proa/internal/object"
)

const (
	defaultAllowedTTL = 5 * time.Minute
	defaultRefusedTTL = 30 * time.Second
	longestTimeout    = 30 * time.Second
)

var modes = []string{"Node", "RBAC", "Webhook", "AlwaysAllow", "AlwaysDeny"}

// Options are the flags. The zero value asks for Node and RBAC.
type Options struct {
	modes                       []string
	file                        string
	webhookFile, webhookVersion string
	allowedTTL, refusedTTL      time.Duration
}

// AddFlags declares them.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.modes, "authorization-mode", nil, "authorizers to ask in turn: "+strings.Join(modes, ", ")+" (default Node,RBAC)")
	flags.StringVar(&o.file, "authorization-config", "", "an AuthorizationConfiguration `file`, in place of the other --authorization flags")
	flags.StringVar(&o.webhookFile, "authorization-webhook-config-file", "", "a kubeconfig `file` that leads to the webhook authorizer")
	flags.StringVar(&o.webhookVersion, "authorization-webhook-version", "v1beta1", "the SubjectAccessReview version that the webhook takes: v1 or v1beta1")
	flags.DurationVar(&o.allowedTTL, "authorization-webhook-cache-authorized-ttl", defaultAllowedTTL, "how long to remember that the webhook allowed")
	flags.DurationVar(&o.refusedTTL, "authorization-webhook-cache-unauthorized-ttl", defaultRefusedTTL, "how long to remember that the webhook did not allow")
}

// New returns the chain that the options ask for. now ages what webhooks have said.
func New(o Options, cluster object.Reader, now func() time.Time) (Chain, error) {
	source, configured, err := "--authorization-mode", []configv1.AuthorizerConfiguration(nil), error(nil)
	switch {
	case o.file != "" && (o.modes != nil || o.webhookFile != ""):
		return nil, errors.New("--authorization-config cannot be given with --authorization-mode or --authorization-webhook-config-file")
	case o.file != "":
		source = o.file
		configured, err = readFile(o.file)
	case slices.Contains(o.modes, "Webhook") != (o.webhookFile != ""):
		return nil, errors.New("--authorization-mode=Webhook and --authorization-webhook-config-file must be given together")
	case len(o.modes) == 0:
		return Builtin(cluster), nil
	default:
		configured = o.asFile()
	}
	var chain Chain
	for i := 0; err == nil && i < len(configured); i++ {
		var next auth.Authorizer
		next, err = build(configured[:i+1], cluster, now)
		chain = append(chain, next)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return chain, nil
}

func (o Options) asFile() (configured []configv1.AuthorizerConfiguration) {
	for _, mode := range o.modes {
		each := configv1.AuthorizerConfiguration{Type: mode, Name: strings.ToLower(mode)}
		if mode == "Webhook" {
			each.Webhook = &configv1.WebhookConfiguration{
				AuthorizedTTL: metav1.Duration{Duration: o.allowedTTL}, CacheAuthorizedRequests: new(o.allowedTTL > 0),
				UnauthorizedTTL: metav1.Duration{Duration: o.refusedTTL}, CacheUnauthorizedRequests: new(o.refusedTTL > 0),
				Timeout: metav1.Duration{Duration: longestTimeout}, FailurePolicy: configv1.FailurePolicyNoOpinion,
				SubjectAccessReviewVersion: o.webhookVersion,
				ConnectionInfo:             configv1.WebhookConnectionInfo{Type: "KubeConfigFile", KubeConfigFile: &o.webhookFile},
			}
		}
		configured = append(configured, each)
	}
	return configured
}

func readFile(path string) ([]configv1.AuthorizerConfiguration, error) {
	var file configv1.AuthorizationConfiguration
	if err := configfile.Read(path, &file, "AuthorizationConfiguration", "apiserver.config.k8s.io/v1", "apiserver.config.k8s.io/v1beta1"); err != nil {
		return nil, err
	}
	if len(file.Authorizers) == 0 {
		return nil, field.Required(field.NewPath("authorizers"), "at least one authorizer is needed")
	}
	return file.Authorizers, nil
}

// build makes the last of the authorizers, which must not repeat an earlier one.
func build(upTo []configv1.AuthorizerConfiguration, cluster object.Reader, now func() time.Time) (auth.Authorizer, error) {
	earlier, last, path := upTo[:len(upTo)-1], upTo[len(upTo)-1], field.NewPath("authorizers").Index(len(upTo)-1)
	for _, other := range earlier {
		if other.Name == last.Name || other.Type == last.Type && last.Type != "Webhook" {
			return nil, field.Duplicate(path, cmp.Or(last.Name, last.Type))
		}
	}
	switch {
	case last.Name == "":
		return nil, field.Required(path.Child("name"), "")
	case (last.Type == "Webhook") != (last.Webhook != nil):
		return nil, field.Invalid(path.Child("webhook"), field.OmitValueType{}, "must be set for type Webhook, and for no other")
	}
	switch last.Type {
	case "Node":
		return nodeauth.Authorizer{Cluster: cluster}, nil
	case "RBAC":
		return rbac.Authorizer{Cluster: cluster}, nil
	case "AlwaysAllow", "AlwaysDeny":
		return always(last.Type == "AlwaysAllow"), nil
	case "Webhook":
		return newWebhook(last.Webhook, path.Child("webhook"), now)
	}
	return nil, field.NotSupported(path.Child("type"), last.Type, modes)
}
