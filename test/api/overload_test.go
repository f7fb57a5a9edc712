package api

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
)

// postWhen creates a ConfigMap, but sends the body only once ready is closed.
func (s *server) postWhen(ready <-chan struct{}, header http.Header) (code int, retryAfter string) {
	const body = `{"metadata": {"generateName": "flood-"}}`
	reader, writer := io.Pipe()
	go func() {
		<-ready
		_, _ = io.WriteString(writer, body)
		_ = writer.Close()
	}()
	request := must(http.NewRequest(http.MethodPost, s.config.Host+configMaps, reader))
	request.ContentLength, request.Header = int64(len(body)), header
	response := must(s.http.Do(request)) //nolint:bodyclose // closed below
	_ = response.Body.Close()
	return response.StatusCode, response.Header.Get("Retry-After")
}

// The flood comes under many names, as anyone's can who may edit a namespace.
func TestAFloodStarvesNobodyElse(t *testing.T) {
	const seats, queue, excess = 4, 1000, 20 // one user's halves, and what goes past them
	s := startWhole(t, "--max-mutating-requests-inflight=8")
	s.expect(201, "", "POST", "/api/v1/nodes", `{"metadata": {"name": "a"}}`)
	node := s.as(must(s.authority.IssueClient("system:node:a", auth.GroupNodes)))
	colleague := s.as(must(s.authority.IssueClient("colleague", auth.GroupMasters)))

	accounts := []*server{s.asUser("system:serviceaccount:team:a", auth.GroupMasters), s.asUser("system:serviceaccount:team:b", auth.GroupMasters)}
	for _, account := range accounts {
		account.fetch(200, "", "/version") // or each request would dial for itself
	}
	ready, codes := make(chan struct{}), make(chan int, seats+queue+excess)
	for i := range cap(codes) {
		go func() {
			code, retryAfter := accounts[i%2].postWhen(ready, http.Header{"Impersonate-User": {fmt.Sprint("name-", i)}, "Impersonate-Group": {auth.GroupMasters}})
			if code == http.StatusTooManyRequests && retryAfter != "1" {
				t.Errorf("Retry-After: %q", retryAfter)
			}
			codes <- code
		}()
	}
	counts := map[int]int{}
	for range excess {
		counts[<-codes]++
	}

	// The flood now holds all that it can, for as long as it likes.
	const nodeLeases, leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", "/apis/coordination.k8s.io/v1/namespaces/default/leases"
	node.expect(201, "", "POST", nodeLeases, `{"metadata": {"name": "a"}}`)
	node.expect(200, "", "PATCH", "/api/v1/nodes/a/status", `{"status": {"phase": "Running"}}`, "Content-Type", mergePatch)
	accounts[0].expect(201, "", "POST", leases, `{"metadata": {"name": "leader"}}`)
	s.expect(200, "ok", "GET", "/livez", "")
	s.expect(200, `apiserver_current_inflight_requests{request_kind="mutating"} 4`, "GET", "/metrics", "")
	colleague.expect(201, "", "POST", "/apis/apps/v1/namespaces/default/deployments", `{"metadata": {"name": "web"}, "spec": {
		"selector": {"matchLabels": {"a": "b"}},
		"template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}}}`)
	s.letPass(0)
	colleague.expect(200, `"name":"web-`, "GET", "/apis/apps/v1/namespaces/default/replicasets", "")

	close(ready)
	for range seats + queue {
		counts[<-codes]++
	}
	// On a slow machine some of the queue may have waited too long.
	if counts[201] < seats || counts[429] < excess || counts[201]+counts[429] != cap(codes) {
		t.Errorf("answers: %v", counts)
	}
}

func (s *server) createAtOnce(n int, body string) {
	s.revision() // so that they share a connection
	var all sync.WaitGroup
	for range n {
		all.Go(func() { s.expect(201, "", "POST", configMaps, body) })
	}
	all.Wait()
}

// Together the bodies that wait are more than HTTP/2 lets a connection hold by default.
func TestABusyClientQueues(t *testing.T) {
	s := start(t, "--max-mutating-requests-inflight=4")
	s.createAtOnce(200, `{"metadata": {"generateName": "a-"}, "data": {"k": "`+strings.Repeat("x", 8<<10)+`"}}`)
	s.createAtOnce(20, `{"metadata": {"generateName": "b-"}, "data": {"k": "`+strings.Repeat("x", 100<<10)+`"}}`)
}

// hookConfigMaps has a webhook allow every new ConfigMap, after it has had its say.
func (s *server) hookConfigMaps(kind string, say func(*admissionv1.AdmissionResponse)) {
	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		must(0, json.NewDecoder(r.Body).Decode(&review))
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		say(review.Response)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	s.t.Cleanup(hook.Close)
	bundle := must(json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw})))
	s.expect(201, "", "POST", "/apis/admissionregistration.k8s.io/v1/"+kind+"webhookconfigurations", fmt.Sprintf(`{"metadata": {"name": "hooks"}, "webhooks": [{
		"name": "hook.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30, "clientConfig": {"url": %q, "caBundle": %s},
		"rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}]}]}`, hook.URL, bundle))
}

func TestAWebhookCanWriteAsTheUserWhoWaitsForIt(t *testing.T) {
	s := start(t, "--max-mutating-requests-inflight=1")
	s.hookConfigMaps("validating", func(*admissionv1.AdmissionResponse) {
		s.expect(201, "", "POST", "/api/v1/namespaces/default/secrets", `{"metadata": {"generateName": "s-"}}`)
	})
	s.createAtOnce(5, `{"metadata": {"generateName": "a-"}}`)
}

func TestAWatchKeepsNoSeat(t *testing.T) {
	s := start(t, "--max-requests-inflight=1")
	s.createAtOnce(40, `{"metadata": {"generateName": "a-"}}`)
	for _, from := range []string{"", s.revision()} {
		response := must(s.http.Get(s.config.Host + configMaps + "?watch=1&resourceVersion=" + from)) //nolint:bodyclose // closed below
		t.Cleanup(func() { _ = response.Body.Close() })
	}
	s.expect(200, `apiserver_flowcontrol_current_executing_seats{flow_schema="streams",priority_level="streams"} 2`, "GET", "/metrics", "")
}

func TestLongEventsKeepTheirPlaceAmongShortOnes(t *testing.T) {
	s := start(t)
	from, sizes := s.revision(), []int{1, 100 << 10, 100 << 10, 2, 200 << 10}
	for _, size := range sizes {
		s.createAtOnce(1, `{"metadata": {"generateName": "a-"}, "data": {"k": "`+strings.Repeat("x", size)+`"}}`)
	}
	watcher := must(s.CoreV1().ConfigMaps("default").Watch(t.Context(), metav1.ListOptions{ResourceVersion: from}))
	defer watcher.Stop()
	for _, size := range sizes {
		if got := len((<-watcher.ResultChan()).Object.(*corev1.ConfigMap).Data["k"]); got != size {
			t.Errorf("got the event with %d bytes, want that with %d", got, size)
		}
	}
}
