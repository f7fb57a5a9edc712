package api

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	reviewv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/yaml"
)

const (
	admissionAPI = "/apis/admissionregistration.k8s.io/v1/"
	onConfigMaps = `{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: ["*"]}`
)

type (
	hookRequest = reviewv1.AdmissionRequest
	hookAnswer  = reviewv1.AdmissionResponse
)

// hookServer is a webhook on loopback that remembers what it was asked.
type hookServer struct {
	*httptest.Server
	// clientConfig is the field that leads to it, in YAML.
	clientConfig, caBundle string

	mu    sync.Mutex
	asked []*hookRequest
}

func (s *server) rawHook(handler http.HandlerFunc) *hookServer {
	h := &hookServer{Server: httptest.NewUnstartedServer(handler), caBundle: base64.StdEncoding.EncodeToString(s.authority.Certificate)}
	h.TLS = &tls.Config{Certificates: []tls.Certificate{must(s.authority.IssueServer("127.0.0.1", "hook.default.svc"))}}
	h.StartTLS()
	s.t.Cleanup(h.Close)
	h.clientConfig = fmt.Sprintf("clientConfig: {url: %q, caBundle: %s}", h.URL, h.caBundle)
	return h
}

func (s *server) hook(answer func(*hookRequest) hookAnswer) (h *hookServer) {
	h = s.rawHook(func(w http.ResponseWriter, r *http.Request) {
		var review reviewv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			s.t.Error(err)
			return
		}
		h.mu.Lock()
		h.asked = append(h.asked, review.Request)
		h.mu.Unlock()
		review.Response = new(answer(review.Request))
		review.Response.UID, review.Request = review.Request.UID, nil
		_ = json.NewEncoder(w).Encode(review)
	})
	return h
}

// calls returns what the webhook was asked since the last call.
func (h *hookServer) calls() []*hookRequest {
	h.mu.Lock()
	defer h.mu.Unlock()
	asked := h.asked
	h.asked = nil
	return asked
}

func allowing(*hookRequest) hookAnswer { return hookAnswer{Allowed: true} }

func denying(*hookRequest) hookAnswer { return hookAnswer{} }

func patching(patch string) func(*hookRequest) hookAnswer {
	return func(*hookRequest) hookAnswer {
		return hookAnswer{Allowed: true, Patch: []byte(patch), PatchType: new(reviewv1.PatchTypeJSONPatch)}
	}
}

// configure creates or replaces an object of admissionregistration.k8s.io, whose fields are in YAML.
func (s *server) configure(kind, name, fields string) {
	s.t.Helper()
	plural := strings.Replace(strings.ToLower(kind)+"s", "policys", "policies", 1)
	manifest := fmt.Sprintf("{apiVersion: admissionregistration.k8s.io/v1, kind: %s, metadata: {name: %s}, %s}", kind, name, fields)
	s.send("DELETE", admissionAPI+plural+"/"+name, "")
	s.post(201, "", admissionAPI+plural, manifest)
}

// register configures one webhook. The phase is Mutating or Validating.
func (s *server) register(phase, name, rules string, fields ...string) {
	s.t.Helper()
	s.configure(phase+"WebhookConfiguration", name, fmt.Sprintf(
		"webhooks: [{name: %s.example.com, sideEffects: None, admissionReviewVersions: [v1], rules: [%s], %s}]", name, rules, strings.Join(fields, ", ")))
}

// post creates an object from YAML, and checks the answer.
func (s *server) post(code int, text, path, manifest string) reply {
	s.t.Helper()
	return s.expect(code, text, "POST", path, string(must(yaml.YAMLToJSON([]byte(manifest)))), "Content-Type", "application/json")
}

// tryMap creates a ConfigMap named m in a dry run.
func (s *server) tryMap(code int, text string) reply {
	s.t.Helper()
	return s.post(code, text, configMaps+"?dryRun=All", `{metadata: {name: m}, data: {a: "1"}}`)
}

// defineGadgets serves gadgets in v1, as they are stored, and in v2.
func (s *server) defineGadgets() {
	const schema = `schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
		size: {type: integer}, colour: {type: string, default: red}}}}}}`
	s.post(201, "", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `{metadata: {name: gadgets.example.com}, spec: {
		group: example.com, scope: Namespaced, names: {kind: Gadget, plural: gadgets},
		versions: [{name: v1, served: true, storage: true, `+schema+`}, {name: v2, served: true, storage: false, `+schema+`}]}}`)
	s.runControllers()
}

func (s *server) runControllers() {
	s.t.Helper()
	if err := s.clock.Settle(); err != nil {
		s.t.Fatal(err)
	}
}
