package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/audit"
	"github.com/proa-project/proa/internal/audit/inprocess"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/settings"
)

// auditFlags returns the flags for a policy, and the path of the log.
func auditFlags(t *testing.T, policy string) (flags []string, log string) {
	dir := t.TempDir()
	file, log := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "audit.log")
	must(0, os.WriteFile(file, []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\n"+policy), 0o600))
	return []string{"--audit-log-path=" + log, "--audit-policy-file=" + file}, log
}

// auditTrail closes the cluster, since a request's last event may follow its answer.
func (s *server) auditTrail(log string) (events []auditv1.Event) {
	_ = s.cluster.Close()
	for line := range bytes.Lines(must(os.ReadFile(log))) {
		var event auditv1.Event
		must(0, json.Unmarshal(line, &event))
		events = append(events, event)
	}
	return events
}

func eventsOf(trail []auditv1.Event, r reply) []auditv1.Event {
	return slices.DeleteFunc(slices.Clone(trail), func(e auditv1.Event) bool { return string(e.AuditID) != r.header.Get("Audit-Id") })
}

func outline(events []auditv1.Event) string {
	var parts []string
	for _, e := range events {
		part := string(e.Stage)
		if e.ResponseStatus != nil {
			part += fmt.Sprint(" ", e.ResponseStatus.Code)
		}
		if e.RequestObject != nil {
			part += " request"
		}
		if e.ResponseObject != nil {
			part += " response"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

// covers: observe.audit
func TestTheFirstMatchingRuleSetsWhatIsAudited(t *testing.T) {
	flags, log := auditFlags(t, `omitManagedFields: true
rules:
- {level: None, nonResourceURLs: [/version]}
- {level: Metadata, resources: [{resources: [secrets]}]}
- {level: Request, verbs: [patch], omitStages: [RequestReceived]}
- {level: RequestResponse}`)
	sent, hook := auditCollector(t)
	s := start(t, append(flags, hook...)...)
	created := s.send("POST", configMaps, `{"metadata": {"name": "a"}, "data": {"k": "v"}}`, "Audit-ID", "mine", "X-Forwarded-For", "192.0.2.7")
	impersonated := s.send("GET", configMaps, "", "Impersonate-User", "bob")
	stranger := s.as(auth.KeyPair{})
	cases := []struct {
		reply
		want string
	}{
		{created, "RequestReceived, ResponseComplete 201 request response"},
		{impersonated, "RequestReceived, ResponseComplete 403 response"},
		{s.send("GET", "/version", ""), ""},
		{s.send("POST", "/api/v1/namespaces/default/secrets", `{"metadata": {"name": "s"}, "data": {"k": "aHVudGVy"}}`), "RequestReceived, ResponseComplete 201"},
		{s.send("PATCH", configMaps+"/a?fieldManager=m", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", "Content-Type", "application/apply-patch+yaml"), "ResponseComplete 200 request"},
		{s.send("GET", configMaps, ""), "RequestReceived, ResponseComplete 200 response"},
		{s.send("GET", configMaps, "", "Accept", "application/json;as=Table;g=meta.k8s.io;v=v1"), "RequestReceived, ResponseComplete 200 response"},
		{s.send("GET", configMaps+"?includeObject=None", "", "Accept", "application/json;as=Table;g=meta.k8s.io;v=v1"), "RequestReceived, ResponseComplete 200 response"},
		{s.send("GET", "/api/v1/namespaces/default/pods/none/log", ""), "RequestReceived, ResponseStarted 404 response, ResponseComplete 404 response"},
		{s.send("DELETE", configMaps+"/a", `{"gracePeriodSeconds": 1}`), "RequestReceived, ResponseComplete 200 request response"},
		{stranger.send("GET", configMaps, "", "Authorization", "Bearer wrong"), "ResponseStarted 401 response"},
	}
	watch := must(s.http.Get(s.config.Host + configMaps + "?watch=1")) //nolint:bodyclose // closed next
	_ = watch.Body.Close()

	trail := s.auditTrail(log)
	for i, c := range cases {
		if got := outline(eventsOf(trail, c.reply)); got != c.want {
			t.Errorf("request %d: got %q, want %q", i, got, c.want)
		}
	}
	if got := outline(eventsOf(trail, reply{header: watch.Header})); got != "RequestReceived, ResponseStarted 200, ResponseComplete 200" {
		t.Errorf("a watch: %s", got)
	}
	e := eventsOf(trail, created)[1]
	if got := fmt.Sprintln(e.AuditID, e.Level, e.Verb, e.RequestURI, e.User.Username, e.SourceIPs, e.ObjectRef.Resource, e.ObjectRef.Namespace, e.ObjectRef.Name,
		e.Annotations["authorization.k8s.io/decision"]); got != "mine RequestResponse create "+configMaps+" admin [192.0.2.7 127.0.0.1] configmaps default a allow\n" {
		t.Error(got)
	}
	if e := eventsOf(trail, impersonated)[1]; e.User.Username != "admin" || e.ImpersonatedUser.Username != "bob" ||
		e.Annotations["authorization.k8s.io/decision"] != "forbid" || !strings.Contains(e.ResponseStatus.Message, "cannot list") {
		t.Errorf("%+v", e)
	}
	if text := string(must(os.ReadFile(log))); strings.Contains(text, "aHVudGVy") || strings.Contains(text, "managedFields") || !strings.Contains(text, `"data":{"k":"v"}`) {
		t.Errorf("want the ConfigMap's data, and neither the Secret's nor managedFields:\n%s", text)
	}
	if got := int(sent.Load()); got != len(trail) {
		t.Errorf("the webhook got %d of %d events", got, len(trail))
	}
}

// covers: observe.audit
func TestNothingIsAuditedWithoutAPolicy(t *testing.T) {
	flags, log := auditFlags(t, "")
	s := start(t, flags[0])
	s.expect(201, "", "POST", configMaps, `{"metadata": {"name": "a"}}`)
	if _, err := os.Stat(log); !os.IsNotExist(err) {
		t.Errorf("there is a log: %v", err)
	}
}

func auditCollector(t *testing.T) (events *atomic.Int32, flags []string) {
	events = new(atomic.Int32)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var list auditv1.EventList
		must(0, json.NewDecoder(r.Body).Decode(&list))
		events.Add(int32(len(list.Items)))
	}))
	t.Cleanup(collector.Close)
	file := filepath.Join(t.TempDir(), "kubeconfig")
	must(0, os.WriteFile(file, fmt.Appendf(nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", collector.URL), 0o600))
	return events, []string{"--audit-webhook-config-file=" + file, "--audit-webhook-mode=blocking"}
}

func TestTokensAreNeverAudited(t *testing.T) {
	flags, log := auditFlags(t, "rules: [{level: RequestResponse}]")
	s := start(t, flags...)
	const accounts, secrets = "/api/v1/namespaces/default/serviceaccounts", "/api/v1/namespaces/kube-system/secrets"
	s.expect(201, "", "POST", accounts, `{"metadata": {"name": "a"}}`)
	var issued struct{ Status struct{ Token string } }
	must(0, json.Unmarshal([]byte(s.expect(201, "token", "POST", accounts+"/a/token", `{}`).body), &issued))
	s.expect(201, "", "POST", "/apis/authentication.k8s.io/v1/tokenreviews", `{"spec": {"token": "`+issued.Status.Token+`"}}`)
	s.expect(201, "", "POST", secrets, `{"metadata": {"name": "b"}, "type": "bootstrap.kubernetes.io/token", "data": {"token-secret": "aHVudGVy"}}`)
	s.expect(200, "aHVudGVy", "PATCH", secrets+"/b", `{"data": {"again": "aHVudGVy"}}`, "Content-Type", mergePatch)
	s.expect(200, "aHVudGVy", "GET", secrets, "")
	s.expect(409, "", "PATCH", secrets+"/b", `{"metadata": {"resourceVersion": "1"}, "data": {"refused": "aHVudGVy"}}`, "Content-Type", mergePatch)
	s.expect(200, "", "PATCH", secrets+"/b", fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, corev1.LastAppliedConfigAnnotation,
		`{"data":{"token-secret":"aHVudGVy"},"type":"bootstrap.kubernetes.io/token"}`), "Content-Type", mergePatch)
	for _, form := range []string{"Table", "PartialObjectMetadataList"} {
		s.expect(200, "aHVudGVy", "GET", secrets, "", "Accept", "application/json;g=meta.k8s.io;v=v1;as="+form)
	}
	s.auditTrail(log)
	text := string(must(os.ReadFile(log)))
	if strings.Contains(text, issued.Status.Token) || strings.Contains(text, "aHVudGVy") || strings.Count(text, "the content includes a token") != 8 {
		t.Error(text)
	}
}

func TestARefusalPutsNoSecretInTheLog(t *testing.T) {
	flags, log := auditFlags(t, "rules: [{level: Metadata}]")
	s := start(t, flags...)
	s.createYAML(defaultSecrets, "{metadata: {name: s}, data: {k: aHVudGVy}}")
	s.send("PATCH", defaultSecrets+"/s", `{"data": {"pin": 24681357}}`, "Content-Type", mergePatch)
	s.send("PATCH", defaultSecrets+"/s?fieldManager=m", "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: 24681357}}", "Content-Type", applyYAML)
	s.fetch(404, "", defaultSecrets+"/absent")
	s.auditTrail(log)
	if text := string(must(os.ReadFile(log))); strings.Contains(text, "aHVudGVy") || strings.Contains(text, "24681357") || !strings.Contains(text, "not found") {
		t.Error(text)
	}
}

func TestAdmissionAnnotatesTheAuditLog(t *testing.T) {
	flags, log := auditFlags(t, "rules: [{level: Metadata}]")
	s := start(t, flags...)
	s.hookConfigMaps("mutating", func(r *admissionv1.AdmissionResponse) {
		r.AuditAnnotations = map[string]string{"seen": "yes", "not a key": "x"}
	})
	const group = "/apis/admissionregistration.k8s.io/v1/"
	s.expect(201, "", "POST", group+"validatingadmissionpolicies", `{"metadata": {"name": "p"}, "spec": {
		"matchConstraints": {"resourceRules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}]},
		"validations": [{"expression": "true"}, {"expression": "false", "message": "no"}],
		"auditAnnotations": [{"key": "name", "valueExpression": "string(object.metadata.name)"}, {"key": "none", "valueExpression": "null"}]}}`)
	s.expect(201, "", "POST", group+"validatingadmissionpolicybindings", `{"metadata": {"name": "b"}, "spec": {"policyName": "p", "validationActions": ["Audit"]}}`)
	created := s.expect(201, "", "POST", configMaps, `{"metadata": {"name": "a"}}`)
	got := eventsOf(s.auditTrail(log), created)[1].Annotations
	maps.DeleteFunc(got, func(key, _ string) bool { return strings.HasPrefix(key, "authorization.") })
	if !maps.Equal(got, map[string]string{
		"hook.example.com/seen": "yes", "p/name": "a",
		"mutation.webhook.admission.k8s.io/round_0_index_0":     `{"configuration":"hooks","webhook":"hook.example.com","mutated":false}`,
		"validation.policy.admission.k8s.io/validation_failure": `[{"message":"no","policy":"p","binding":"b","expressionIndex":1,"validationActions":["Audit"]}]`,
	}) {
		t.Error(got)
	}
}

func TestAdmissionAnnotatesAConnection(t *testing.T) {
	flags, log := auditFlags(t, "rules: [{level: Metadata}]")
	s := start(t, flags...)
	const group = "/apis/admissionregistration.k8s.io/v1/"
	s.createYAML(group+"validatingadmissionpolicies", `{metadata: {name: p}, spec: {auditAnnotations: [{key: seen, valueExpression: string(request.name)}],
		matchConstraints: {resourceRules: [{operations: [CONNECT], apiGroups: [""], apiVersions: [v1], resources: [pods/exec, pods/proxy]}]}}}`)
	s.createYAML(group+"validatingadmissionpolicybindings", "{metadata: {name: b}, spec: {policyName: p, validationActions: [Audit]}}")
	s.createYAML(defaultPods, "{metadata: {name: app}, spec: {containers: [{name: c, image: i}]}}")
	replies := []reply{s.send("POST", defaultPods+"/app/exec", ""), s.send("GET", defaultPods+"/app/proxy", "")}
	trail := s.auditTrail(log)
	for _, r := range replies {
		if events := eventsOf(trail, r); events[len(events)-1].Annotations["p/seen"] != "app" {
			t.Errorf("%+v", events)
		}
	}
}

func TestWritesInProcessAreAudited(t *testing.T) {
	flags, log := auditFlags(t, "omitStages: [RequestReceived]\nrules: [{level: RequestResponse}]")
	s := start(t)
	auditor := must(audit.Open(must(settings.Parse(flags)).Audit, func(object.Resource) bool { return false }, slog.Default()))
	request := api.Request{
		Verb: api.Create, Kind: kinds.ConfigMap, Key: object.Key{Namespace: "default"}, User: auth.Server, Manager: "m",
		Object: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}},
	}
	inprocess.Write(t.Context(), auditor, s.cluster.API, request)
	request.Verb, request.Key.Name, request.Object = api.Delete, "a", nil
	inprocess.Write(t.Context(), auditor, s.cluster.API, request, request)
	must(0, auditor.Close())
	var got []string
	for _, e := range s.auditTrail(log) {
		got = append(got, fmt.Sprint(e.User.Username, " ", e.Verb, " ", e.RequestURI, " ", outline([]auditv1.Event{e})))
	}
	if want := []string{
		"system:apiserver create " + configMaps + " ResponseComplete 201 request response",
		"system:apiserver delete " + configMaps + "/a ResponseComplete 200 request response",
		"system:apiserver delete " + configMaps + "/a ResponseComplete 404 request response",
	}; !slices.Equal(got, want) {
		t.Errorf("%q", got)
	}
}
func TestControllersAreAudited(t *testing.T) {
	flags, log := auditFlags(t, "omitStages: [RequestReceived]\nrules: [{level: RequestResponse}]")
	s := startWhole(t, flags...)
	const sets = "/apis/apps/v1/namespaces/default/replicasets"
	s.expect(201, "", "POST", sets, `{"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": {"a": "b"}},
		"template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}}}`)
	s.letPass(time.Minute)
	s.expect(200, "", "PATCH", sets+"/web", `{"spec": {"replicas": 0}}`, "Content-Type", mergePatch)
	s.letPass(0)
	if !slices.ContainsFunc(s.auditTrail(log), func(e auditv1.Event) bool {
		return e.Verb == "delete" && strings.HasPrefix(e.RequestURI, "/api/v1/namespaces/default/pods/web-") &&
			e.User.Username == "system:serviceaccount:kube-system:replicaset-controller" && e.ResponseStatus.Code == http.StatusOK
	}) {
		t.Error("the log does not say who deleted the Pod")
	}
}
