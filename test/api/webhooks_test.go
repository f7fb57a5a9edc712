package api

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/deployment"
	"github.com/proa-project/proa/internal/controller/replicaset"
)

const (
	hookedPods = "/api/v1/namespaces/default/pods"
	hookedPod  = `{metadata: {name: p}, spec: {containers: [{name: main, image: app}]}}`
	onPods     = `{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}`
)

// covers: harden.webhooks
func TestWebhooksMutateThenValidateAndFailAsConfigured(t *testing.T) {
	s := start(t)
	judge := s.hook(func(r *hookRequest) hookAnswer {
		return hookAnswer{Allowed: strings.Contains(string(r.Object.Raw), `"copy":"first"`), Warnings: []string{"seen"}, Result: &metav1.Status{Code: 403, Message: "no copy"}}
	})
	s.register("Validating", "judge", onConfigMaps, judge.clientConfig)
	s.expect(200, `"failurePolicy":"Fail"`, "GET", admissionAPI+"validatingwebhookconfigurations/judge", "")
	s.expect(200, `"timeoutSeconds":10`, "GET", admissionAPI+"validatingwebhookconfigurations/judge", "")
	s.tryMap(403, `admission webhook \"judge.example.com\" denied the request: no copy`)

	s.register("Mutating", "b", onConfigMaps, s.hook(patching(`[{"op":"copy","from":"/data/set","path":"/data/copy"}]`)).clientConfig)
	s.register("Mutating", "a", onConfigMaps, s.hook(patching(`[{"op":"add","path":"/data/set","value":"first"}]`)).clientConfig)
	if r := s.tryMap(201, `"copy":"first"`); !strings.Contains(r.header.Get("Warning"), "seen") {
		t.Errorf("warnings %q", r.header.Values("Warning"))
	}
	s.expect(404, "", "GET", configMaps+"/m", "")
	if asked := judge.calls()[1]; !*asked.DryRun || asked.UserInfo.Username != "admin" || !strings.Contains(string(asked.Options.Raw), `"dryRun":["All"]`) {
		t.Errorf("asked %v", asked)
	}

	stuck := s.rawHook(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	s.register("Validating", "judge", onConfigMaps, stuck.clientConfig, "timeoutSeconds: 1")
	s.tryMap(500, "context deadline exceeded")
	s.register("Validating", "judge", onConfigMaps, stuck.clientConfig, "timeoutSeconds: 1, failurePolicy: Ignore")
	s.tryMap(201, "")
	s.register("Validating", "judge", onConfigMaps, s.hook(denying).clientConfig, "failurePolicy: Ignore")
	s.tryMap(400, "denied the request without explanation")
}

func TestABadAnswerIsAFailedCall(t *testing.T) {
	s := start(t)
	saying := func(code int, body string) *hookServer {
		return s.rawHook(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(code)
			_, _ = io.WriteString(w, body)
		})
	}
	anonymous := saying(200, `{"response": {"allowed": true}}`)
	for want, hook := range map[string]*hookServer{
		"an error on the server":       saying(500, "oops"),
		"invalid character":            saying(200, "<html>"),
		"webhook response was absent":  saying(200, "{}"),
		"the answer is longer than":    saying(200, strings.Repeat(" ", 9<<20)),
		"expected response.uid":        anonymous,
		"received undecodable patch":   s.hook(patching(`{}`)),
		"patch but not response.patch": s.hook(func(*hookRequest) hookAnswer { return hookAnswer{Allowed: true, Patch: []byte("[]")} }),
	} {
		s.register("Mutating", "bad", onConfigMaps, hook.clientConfig)
		s.tryMap(500, want)
		s.register("Mutating", "bad", onConfigMaps, hook.clientConfig, "failurePolicy: Ignore")
		s.tryMap(201, "")
	}
	s.register("Mutating", "bad", onConfigMaps, fmt.Sprintf("clientConfig: {url: %q}", anonymous.URL))
	s.tryMap(500, "unknown authority")

	// The older version of the review asks less of an answer.
	s.configure("MutatingWebhookConfiguration", "bad",
		"webhooks: [{name: a.b.c, sideEffects: None, admissionReviewVersions: [v9, v1beta1, v1], rules: ["+onConfigMaps+"], "+anonymous.clientConfig+"}]")
	s.tryMap(201, "")
}

func TestAPatchCannotCorruptAWrite(t *testing.T) {
	s := start(t)
	for patch, want := range map[string]struct {
		code int
		text string
	}{
		`{"op":"remove","path":"/data/none"}`:                                       {500, "nonexistent"},
		`{"op":"add","path":"/data/a","value":7}`:                                   {500, "cannot unmarshal"},
		`{"op":"add","path":"/kind","value":"Secret"}`:                              {500, "cannot change the kind"},
		`{"op":"add","path":"/metadata/namespace","value":"kube-system"}`:           {400, "does not match the namespace"},
		`{"op":"add","path":"/data/bad key","value":""}`:                            {422, "data[bad key]"},
		`{"op":"add","path":"/unknown","value":1}`:                                  {201, `"a":"1"`},
		`{"op":"add","path":"/metadata/managedFields/0/fieldsType","value":"Mine"}`: {201, `"fieldsType":"FieldsV1"`},
	} {
		s.register("Mutating", "odd", onConfigMaps, s.hook(patching("["+patch+"]")).clientConfig, "failurePolicy: Ignore")
		s.tryMap(want.code, want.text)
	}
}

func TestWebhooksAreCalledOnlyForWhatTheyMatch(t *testing.T) {
	s := start(t)
	hook := s.hook(allowing)
	rule := func(resources, more string) string {
		return `{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: [` + resources + `], ` + more + `}`
	}
	const all, own = "CREATE Namespace, CREATE Deployment, UPDATE Scale, UPDATE Deployment, DELETE Deployment", "CREATE Deployment, UPDATE Deployment, DELETE Deployment"
	for _, c := range []struct{ rule, fields, want string }{
		{rule(`"*/*"`, ""), "", all},
		{rule(`"*"`, "scope: Namespaced"), "", own},
		{rule(`"*"`, "scope: Cluster"), "", "CREATE Namespace"},
		{rule(`"*/scale"`, ""), "", "UPDATE Scale"},
		{rule(`pods`, ""), "", ""},
		{rule(`"*/*"`, ""), "namespaceSelector: {matchLabels: {team: a}}", "CREATE Namespace"},
		{rule(`"*"`, ""), "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}", own},
		{rule(`"*/*"`, ""), "objectSelector: {matchLabels: {late: x}}", "UPDATE Deployment, DELETE Deployment"},
		{rule(`"*/*"`, ""), `matchConditions: [{name: a, expression: "object == null && authorizer.requestResource.check('delete').allowed()"}]`, "DELETE Deployment"},
		{rule(`"*/*"`, ""), `matchConditions: [{name: a, expression: "object.none == 1"}, {name: b, expression: "false"}]`, ""},
	} {
		s.register("Validating", "some", c.rule, hook.clientConfig, c.fields)
		s.post(201, "", "/api/v1/namespaces?dryRun=All", `{metadata: {name: new, labels: {team: a}}}`)
		s.post(201, "", deployments, webManifest)
		s.expect(200, "", "PATCH", deployments+"/web/scale", `{"spec":{"replicas":7}}`, "Content-Type", mergePatch)
		s.expect(200, "", "PATCH", deployments+"/web", `{"metadata":{"labels":{"late":"x"}}}`, "Content-Type", mergePatch)
		s.expect(200, "", "DELETE", deployments+"/web", "")
		var got []string
		for _, r := range hook.calls() {
			got = append(got, fmt.Sprint(r.Operation, " ", r.Kind.Kind))
		}
		if got := strings.Join(got, ", "); got != c.want {
			t.Errorf("%s %s: called for %q, want %q", c.rule, c.fields, got, c.want)
		}
	}
	s.register("Validating", "some", onConfigMaps, hook.clientConfig, `matchConditions: [{name: a, expression: "object.none == 1"}]`)
	s.tryMap(403, "no such key: none")
}

func TestAWebhookSeesConnections(t *testing.T) {
	s := start(t)
	hook := s.hook(denying)
	s.register("Validating", "exec", `{apiGroups: [""], apiVersions: [v1], resources: [pods/exec], operations: [CONNECT]}`, hook.clientConfig)
	s.post(201, "", "/api/v1/namespaces/default/serviceaccounts", `{metadata: {name: default}}`)
	s.post(201, "", hookedPods, hookedPod)
	s.expect(400, "denied the request", "POST", hookedPods+"/p/exec?command=ls&stdout=true", "")
	if asked := hook.calls(); len(asked) != 1 || asked[0].Kind.Kind != "PodExecOptions" || !strings.Contains(string(asked[0].Object.Raw), `["ls"]`) {
		t.Errorf("asked %v", asked)
	}
}

func TestAWebhookIsShownTheVersionThatItAskedFor(t *testing.T) {
	s := start(t)
	s.defineGadgets()
	const (
		onV1   = `{apiGroups: [example.com], apiVersions: [v1], resources: [gadgets], operations: [CREATE]}`
		path   = "/apis/example.com/v2/namespaces/default/gadgets?dryRun=All"
		gadget = `{apiVersion: example.com/v2, kind: Gadget, metadata: {name: g}}`
	)
	hook := s.hook(patching(`[{"op":"add","path":"/spec","value":{"size":2,"unknown":1}}]`))
	s.register("Mutating", "old", onV1, hook.clientConfig)
	if r := s.post(201, `"spec":{"colour":"red","size":2}`, path, gadget); !strings.Contains(r.body, `"apiVersion":"example.com/v2","kind"`) {
		t.Errorf("answered %s", r.body)
	}
	if r := hook.calls()[0]; r.Kind.Version != "v1" || r.Resource.Version != "v1" || r.RequestKind.Version != "v2" || !strings.HasPrefix(string(r.Object.Raw), `{"apiVersion":"example.com/v1"`) {
		t.Errorf("asked %v", r)
	}
	s.register("Mutating", "old", onV1, hook.clientConfig, "matchPolicy: Exact")
	if s.post(201, "", path, gadget); len(hook.calls()) > 0 {
		t.Error("called for another version")
	}
}

func TestAWebhookBehindAService(t *testing.T) {
	s := start(t)
	hook := s.hook(denying)
	s.register("Validating", "hook", onConfigMaps,
		fmt.Sprintf("clientConfig: {caBundle: %s, service: {namespace: default, name: hook, port: %d}}", hook.caBundle, hook.Listener.Addr().(*net.TCPAddr).Port))
	s.tryMap(500, `service \"hook\" not found`)
	s.post(201, "", "/api/v1/namespaces/default/services", `{metadata: {name: hook}, spec: {type: ExternalName, externalName: 127.0.0.1}}`)
	s.tryMap(400, "denied the request")
}

func TestAChangeBringsOneMoreRoundOfMutation(t *testing.T) {
	s := start(t)
	s.post(201, "", "/api/v1/namespaces/default/serviceaccounts", `{metadata: {name: default}}`)
	early, once, late := s.hook(allowing), s.hook(allowing), s.hook(allowing)
	s.register("Mutating", "a", onPods, early.clientConfig, "reinvocationPolicy: IfNeeded")
	s.register("Mutating", "b", onPods, once.clientConfig)
	s.register("Mutating", "d", onPods, late.clientConfig, "reinvocationPolicy: IfNeeded")
	expect := func(patch, text, want string) {
		t.Helper()
		s.register("Mutating", "c", onPods, s.hook(patching(patch)).clientConfig)
		s.post(201, text, hookedPods+"?dryRun=All", hookedPod)
		if got := fmt.Sprint(len(early.calls()), len(once.calls()), len(late.calls())); got != want {
			t.Errorf("%s: calls %s, want %s", patch, got, want)
		}
	}
	expect(`[{"op":"remove","path":"/spec/restartPolicy"}]`, `"restartPolicy":"Always"`, "1 1 1")
	expect(`[{"op":"add","path":"/spec/hostname","value":"h"}]`, `"hostname":"h"`, "2 1 1")
	// The built-in plugins run again too, and here they make a change of their own.
	expect(`[{"op":"remove","path":"/spec/serviceAccount"},{"op":"remove","path":"/spec/serviceAccountName"}]`, `"serviceAccountName":"default"`, "2 1 2")
}

func TestValidatingWebhooksAreCalledTogether(t *testing.T) {
	s := start(t)
	var arrivals sync.WaitGroup
	arrivals.Add(2)
	hook := s.hook(func(r *hookRequest) hookAnswer {
		arrivals.Done()
		arrivals.Wait()
		return allowing(r)
	})
	s.register("Validating", "a", onConfigMaps, hook.clientConfig)
	s.register("Validating", "b", onConfigMaps, hook.clientConfig)
	s.tryMap(201, "")
}

func TestABlockedWebhookHoldsUpNoOtherWriteOfItsBatch(t *testing.T) {
	s := start(t)
	changes := must(s.CoreV1().ConfigMaps("default").Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=free"}))
	defer changes.Stop()
	hook := s.hook(func(*hookRequest) hookAnswer {
		return hookAnswer{Allowed: (<-changes.ResultChan()).Type == watch.Added}
	})
	s.register("Mutating", "slow", onConfigMaps, hook.clientConfig, `matchConditions: [{name: a, expression: "request.name == 'held'"}]`)
	create := func(name string) client.Write {
		return client.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}})
	}
	for _, result := range s.cluster.Client(auth.Server, "test").Write(t.Context(), create("held"), create("free")) {
		if result.Err != nil {
			t.Error(result.Err)
		}
	}
	if calls := len(hook.calls()); calls != 1 {
		t.Errorf("%d calls", calls)
	}
}

func TestAWebhookThatRefusesAControllerShowsAsReplicaFailure(t *testing.T) {
	s := start(t)
	s.cluster.Run("deployments", auth.Controller("deployment-controller"), "test", deployment.Run)
	s.cluster.Run("replicasets", auth.Controller("replicaset-controller"), "test", replicaset.Run)
	s.post(201, "", "/api/v1/namespaces/default/serviceaccounts", `{metadata: {name: default}}`)
	hook := s.hook(denying)
	s.register("Validating", "pods", onPods, hook.clientConfig)
	s.post(201, "", deployments, webManifest)
	s.runControllers()
	s.expect(200, `"type":"ReplicaFailure","status":"True"`, "GET", deployments+"/web", "")
	s.expect(200, `"reason":"FailedCreate","message":"admission webhook \"pods.example.com\" denied`, "GET", deployments+"/web", "")
	if who := hook.calls()[0].UserInfo.Username; !strings.HasSuffix(who, ":replicaset-controller") {
		t.Errorf("asked by %s", who)
	}
}
