package api

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

const pagePods, pageDeployments = "/api/v1/namespaces/default/pods", "/apis/apps/v1/namespaces/default/deployments"

func (s *server) addPagePod(namespace, name, image string) {
	s.t.Helper()
	s.post(201, "", "/api/v1/namespaces/"+namespace+"/pods", fmt.Sprintf(`{metadata: {name: %q}, spec: {containers: [{name: app, image: %q}]}}`, name, image))
	s.letPass(0)
}

func TestThePageNeedsItsTokenAndItsOwnName(t *testing.T) {
	p := startForPage(t).openPage("default")
	if !strings.HasPrefix(p.config.Host, "http://127.0.0.1:") {
		t.Errorf("it listens at %s", p.config.Host)
	}
	if policy := p.expect(200, "<title>Proa", "GET", "/", "").header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") {
		t.Errorf("its policy is %q", policy)
	}
	for _, path := range []string{"stream", "log", "problems", "why", "object", "events", "usage", "other"} {
		p.fetch(401, "token", "/api/"+path)
		p.fetch(401, "token", "/api/"+path, "Authorization", p.token+"x")
		p.expect(405, "", "POST", "/api/"+path, "", "Authorization", p.token)
	}
	for name, want := range map[string]int{"localhost:9000": 200, "rebound.example": 421, "127.0.0.1.example:80": 421} {
		request := must(http.NewRequest(http.MethodGet, p.config.Host+"/api/events", nil))
		request.Host, request.Header["Authorization"] = name, []string{p.token}
		response := must(p.http.Do(request)) //nolint:bodyclose // it is closed below
		if _ = response.Body.Close(); response.StatusCode != want {
			t.Errorf("as %s it answers %s", name, response.Status)
		}
	}
	p.ask(404, "not found", "log?namespace=default&name=../secrets/key")
	p.ask(404, "not found", "usage?namespace=../../../../api/v1/namespaces/default")
	p.ask(404, "not found", "object?kind=ConfigMap&namespace=default&name=../secrets/key")
}

func TestThePageFollowsARolloutAndExplainsIt(t *testing.T) {
	s := startForPage(t)
	s.post(201, "", pageDeployments, `{metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}}, template: {
		metadata: {labels: {app: web}, annotations: {sim.proa/cpu: 150m}}, spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 250m}}}]}}}}`)
	s.letPass(20 * time.Second)
	p := s.openPage("default")
	web, set, pod := p.row("Deployment", "web"), p.row("ReplicaSet", "web"), p.row("Pod", "web")
	if web.Status != "Available" || web.Ready != 2 || set.Owner != web.UID || pod.Owner != set.UID || pod.CPU != 250 || p.row("Node", pod.Node).CPU != 8000 {
		t.Errorf("the rows are %+v", p.rows)
	}
	p.ask(200, `"problems":[]`, "problems")
	p.ask(200, `"cpu":300,"memory":0,"measured":2`, "usage?kind=Deployment&namespace=default&name=web")
	p.ask(200, `"cpu":150,`, "usage?kind=Pod&namespace=default&name="+pod.Name)
	p.ask(200, `"cpu":300,`, "usage")
	if text := p.ask(200, `replicas: 2\n`, "object?kind=Deployment&namespace=default&name=web"); strings.Contains(text, "managedFields") {
		t.Errorf("the YAML is %s", text)
	}

	s.expect(200, "", "PATCH", pageDeployments+"/web", `{"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "none.invalid/app"}]}}}}`, "Content-Type", mergePatch)
	s.letPass(time.Second)
	p.until("a Pod fails", func() bool {
		return p.row("Deployment", "web").Outdated == 2 && slices.ContainsFunc(slices.Collect(maps.Values(p.rows)), func(r pageRow) bool { return r.Kind == "Pod" && r.Health == "bad" })
	})
	if p.sent > 3 {
		t.Errorf("an update had %d rows, though 3 changed", p.sent)
	}
	p.ask(200, `"cause":"ImagePull"`, "problems")
	p.ask(200, `"cause":"ImagePull"`, "why?kind=Deployment&namespace=default&name=web")
	p.ask(200, `"total":2,`, "events?words=scaled+UP&kind=Deployment&namespace=default&name=web")
	p.ask(200, `"total":0,`, "events?warnings=true&kind=Deployment&namespace=default&name=web")

	s.expect(200, "", "DELETE", pageDeployments+"/web", "")
	s.letPass(time.Minute)
	p.until("all of it is gone", func() bool {
		return p.row("Pod", "web").UID+p.row("ReplicaSet", "web").UID+p.row("Deployment", "web").UID == ""
	})
}

func TestThePageRecoversFromALostConnectionAndAnExpiredWatch(t *testing.T) {
	s := startForPage(t)
	s.addPagePod("default", "first", "app")
	p := s.openPage("default")
	replace := func(old, name string) {
		s.expect(200, "", "DELETE", pagePods+"/"+old+"?gracePeriodSeconds=0", "")
		s.letPass(6 * time.Minute) // longer than the history
		s.addPagePod("default", name, "app")
	}

	p.line.interrupt(errors.New("cut"), func() { p.line.down = true })
	p.until("it says so", func() bool { return p.sight["Pod"].Lost != "" })
	if p.row("Pod", "first").UID == "" {
		t.Error("it dropped what it last knew")
	}
	p.ask(502, "the line is down", "problems")
	replace("first", "second")
	p.line.interrupt(nil, func() { p.line.down = false })
	p.until("it is back", func() bool {
		return p.sight["Pod"].Lost == "" && p.row("Pod", "second").UID != "" && p.row("Pod", "first").UID == ""
	})
	s.addPagePod("default", "watched", "app")
	p.until("it watches again", func() bool { return p.row("Pod", "watched").Status == "Running" })

	held := make(chan struct{})
	p.line.interrupt(io.EOF, func() { p.line.held = held })
	replace("second", "third")
	close(held)
	p.until("it has listed again", func() bool { return p.row("Pod", "third").UID != "" && p.row("Pod", "second").UID == "" })
	if _, answers := p.line.record(); !strings.Contains(answers, `"code":410`) {
		t.Error("no watch expired")
	}
}

func TestThePageSaysWhatItsUserMayNotSee(t *testing.T) {
	s := startForPage(t)
	s.addPagePod("default", "mine", "none.invalid/app")
	s.addPagePod("kube-public", "theirs", "none.invalid/app")
	s.permit("default", "jo", "User jo", ruleOf("get,list,watch", "", "pods"), ruleOf("list", "apps", "deployments"))
	p := s.asUser("jo").openPage("default")
	p.until("a watch is refused", func() bool { return p.sight["Deployment"].Unwatched })
	if len(p.rows) != 1 || p.row("Pod", "mine").UID == "" || p.sight["Pod"] != (pageSight{Only: "default"}) || !strings.Contains(p.sight["Node"].Refused, "forbidden") {
		t.Errorf("it shows %+v, and says %+v", p.rows, p.sight)
	}
	if report := p.ask(200, `"cause":"ImagePull"`, "problems"); strings.Contains(report, "theirs") || !strings.Contains(report, "you have no right to") {
		t.Errorf("the survey is %s", report)
	}
	for _, path := range []string{"object?kind=Pod&namespace=kube-public&name=theirs", "log?namespace=default&name=mine", "events", "usage"} {
		p.ask(403, "forbidden", path)
	}
}

func TestThePageNeitherWritesNorReadsASecret(t *testing.T) {
	s := startForPage(t)
	const value, secrets = "hunter2-hunter2", "/api/v1/namespaces/default/secrets"
	s.post(201, "", secrets, `{metadata: {name: listed}, stringData: {password: `+value+`}}`)
	p := s.openPage("default")
	shown := p.ask(200, "name: listed", "object?kind=Secret&namespace=default&name=listed")
	// A near miss makes it list Secrets, and so watch them.
	shown += p.ask(502, "listed", "why?kind=Secret&namespace=default&name=lsted")
	s.post(201, "", secrets, `{metadata: {name: watched}, stringData: {password: `+value+`}}`)
	p.until("the watch has brought it", func() bool { _, answers := p.line.record(); return strings.Contains(answers, `"watched"`) })

	requests, answers := p.line.record()
	if all := shown + answers; strings.Contains(all, value) || strings.Contains(all, base64.StdEncoding.EncodeToString([]byte(value))) {
		t.Error("a value was sent")
	}
	for _, request := range requests {
		if !strings.HasPrefix(request, "GET ") {
			t.Errorf("it sent %s", request)
		}
	}
}
