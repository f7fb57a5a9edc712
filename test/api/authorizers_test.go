package api

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/internal/auth"
)

// authorizer is a webhook authorizer.
type authorizer struct {
	kubeconfig string
	mu         sync.Mutex
	asked      []string
}

// newAuthorizer answers with the status that decide returns, and fails if that is empty.
func newAuthorizer(t *testing.T, decide func(authorizationv1.SubjectAccessReviewSpec) string) *authorizer {
	a := &authorizer{}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, review := must(io.ReadAll(r.Body)), authorizationv1.SubjectAccessReview{}
		_ = json.Unmarshal(body, &review)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.asked = append(a.asked, string(body))
		if status := decide(review.Spec); status != "" {
			_, _ = fmt.Fprintf(w, `{"status": %s}`, status)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(server.Close)
	authority := saved(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	a.kubeconfig = saved(t, fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: "%s/authorize", certificate-authority: %q}}]}`, server.URL, authority))
	return a
}

func (a *authorizer) questions() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.asked
}

func saved(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// overHTTP1 returns the same client on HTTP/1.1, which alone can ask for an upgrade.
func (s *server) overHTTP1() *server {
	other, config := *s, rest.CopyConfig(s.config)
	config.NextProtos = []string{"http/1.1"}
	other.http = must(rest.HTTPClientFor(config))
	return &other
}

func byName(spec authorizationv1.SubjectAccessReviewSpec) string {
	return map[string]string{"allowed": `{"allowed": true}`, "denied": `{"denied": true, "reason": "not today"}`, "unknown": "{}"}[spec.User]
}

// covers: access.request-stages
func TestStagesOfARequest(t *testing.T) {
	hook := newAuthorizer(t, byName)
	s := start(t, "--authorization-mode=Webhook,RBAC", "--authorization-webhook-config-file="+hook.kubeconfig)
	s.as(auth.KeyPair{}).fetch(401, "", configMaps)
	s.as(auth.KeyPair{}).fetch(401, "", configMaps, "Authorization", "Bearer nonsense")
	s.as(must(must(auth.NewAuthority()).IssueClient("allowed"))).fetch(401, "", configMaps)

	s.permit("default", "all", "Group granted", ruleOf("*", "*", "*"))
	s.asUser("allowed").fetch(200, "", configMaps)
	s.asUser("denied", "granted").fetch(403, "not today", configMaps)
	s.asUser("unknown", "granted").fetch(200, "", configMaps)
	s.asUser("unknown").fetch(403, "", configMaps)
	s.asUser("failing", "granted").fetch(200, "", configMaps)
	s.asUser("failing").fetch(500, "502 Bad Gateway", configMaps)

	s.post(201, "", configMaps, "{metadata: {name: c}}")
	s.post(201, "", "/api/v1/nodes", "{metadata: {name: a}}")
	s.post(201, "", "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies", `{metadata: {name: never}, spec: {validations: [{expression: "false"}],
  matchConstraints: {resourceRules: [{operations: ["*"], apiGroups: [""], apiVersions: [v1], resources: [configmaps, nodes/proxy]}]}}}`)
	s.post(201, "", "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings", "{metadata: {name: never}, spec: {policyName: never, validationActions: [Deny]}}")
	allowed := s.asUser("allowed")
	allowed.fetch(200, "", configMaps+"/c")
	allowed.post(422, "denied request", configMaps, "{metadata: {name: d}}")
	allowed.expect(422, "denied request", http.MethodPatch, configMaps+"/c", `{"data": {"a": "b"}}`, "Content-Type", mergePatch)
	allowed.expect(422, "denied request", http.MethodDelete, configMaps+"/c", "")
	allowed.fetch(422, "denied request", "/api/v1/nodes/a/proxy/pods")
	s.asUser("unknown").post(403, "cannot create", configMaps, "{metadata: {name: d}}")
}

func TestWebhookAuthorizerIsToldAllAndRemembered(t *testing.T) {
	hook := newAuthorizer(t, byName)
	s := start(t, "--authorization-mode=Webhook", "--authorization-webhook-config-file="+hook.kubeconfig)
	ask := func(times int) {
		t.Helper()
		s.asUser("allowed", "ops").fetch(200, "", defaultPods+"?labelSelector=a%3Db&fieldSelector=spec.nodeName%3Dn")
		if got := len(hook.questions()); got != times {
			t.Fatalf("asked %d times, want %d", got, times)
		}
	}
	ann := s.asUser("allowed")
	for range 2 {
		ann.fetch(200, "", configMaps)
	}
	ask(2)
	for _, want := range []string{
		`"apiVersion":"authorization.k8s.io/v1beta1"`, `"group":["ops","system:authenticated"]`, `"verb":"list","version":"v1","resource":"pods"`,
		`{"key":"spec.nodeName","operator":"In","values":["n"]}`, `{"key":"a","operator":"In","values":["b"]}`,
	} {
		if got := hook.questions()[1]; !strings.Contains(got, want) {
			t.Errorf("the question lacks %s: %s", want, got)
		}
	}
	s.letPass(6 * time.Minute)
	ann.fetch(200, "", configMaps)
	ask(4)
}

const authorizationFile = `# Saved on Windows.
apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
- type: Webhook
  name: guard
  webhook:
    timeout: 20s
    subjectAccessReviewVersion: v1
    matchConditionSubjectAccessReviewVersion: v1
    failurePolicy: Deny
    connectionInfo: {type: KubeConfigFile, kubeConfigFile: %q}
    matchConditions:
    - expression: has(request.resourceAttributes) && request.resourceAttributes.resource == 'secrets'
- {type: AlwaysAllow, name: rest}
`

func TestAuthorizationConfiguration(t *testing.T) {
	good := fmt.Sprintf(authorizationFile, newAuthorizer(t, byName).kubeconfig)
	s := start(t, "--authorization-config="+saved(t, "\ufeff"+strings.ReplaceAll(good, "\n", "\r\n")))
	s.asUser("failing").fetch(200, "", configMaps)
	s.asUser("failing").fetch(403, "", defaultSecrets)
	s.asUser("unknown").fetch(200, "", defaultSecrets)
	s.as(auth.KeyPair{}).fetch(401, "", configMaps)

	refused := func(flag string, wants ...string) {
		t.Helper()
		_, err := proa.Start(t.Context(), proa.Options{APIServerFlags: []string{flag}, Log: slog.New(slog.DiscardHandler)})
		for _, want := range wants {
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s: got %v, want %q", flag, err, want)
			}
		}
	}
	for field, mistake := range map[string][2]string{
		"authorizers[0].webhook.timeout":                       {"20s", "1h"},
		"authorizers[0].webhook.failurePolicy":                 {"Deny", "Allow"},
		"authorizers[0].webhook.matchConditions[0].expression": {"has(", "hass("},
		"authorizers[0].webhook.connectionInfo.kubeConfigFile": {"file.yaml", "absent"},
		"authorizers[1].type":                                  {"AlwaysAllow", "ABAC"},
		`unknown field "authorizers[0].webhook.timeuot"`:       {"timeout", "timeuot"},
		"kind": {"AuthorizationC", "AuthenticationC"},
	} {
		path := saved(t, strings.Replace(good, mistake[0], mistake[1], 1))
		refused("--authorization-config="+path, path, field)
	}
	refused("--authorization-mode=RBAC,rbac", "--authorization-mode")
	refused("--authorization-mode=Webhook", "--authorization-webhook-config-file")
}
