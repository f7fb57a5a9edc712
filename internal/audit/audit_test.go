package audit

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

const (
	header     = "apiVersion: audit.k8s.io/v1\nkind: Policy\n"
	everything = header + "rules: [{level: Metadata}]"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func saved(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	return must(path, os.WriteFile(path, []byte(content), 0o600))
}

func open(t *testing.T, policy string, args ...string) (*Auditor, error) {
	var o Options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.AddFlags(flags)
	must(0, flags.Parse(append(args, "--audit-policy-file="+saved(t, "policy.yaml", policy))))
	return Open(o, func(object.Resource) bool { return false }, slog.New(slog.DiscardHandler))
}

func TestRules(t *testing.T) {
	ann := &auth.User{Name: "ann", Groups: []string{"dev"}}
	pod := auth.Action{User: ann, Verb: "get", Resource: object.Resource{Resource: "pods"}, Key: object.Key{Namespace: "web", Name: "p"}}
	log, stranger := pod, pod
	log.Subresource, stranger.User = "log", nil
	actions := map[string]auth.Action{"p": pod, "l": log, "s": stranger, "h": {User: ann, Verb: "get", Path: "/healthz/ping"}}
	for rule, want := range map[string]string{
		"":                                    "plsh",
		"users: [ann]":                        "plh",
		"userGroups: [ops]":                   "",
		"userGroups: [ops, dev]":              "plh",
		"verbs: [list]":                       "",
		"namespaces: [web]":                   "pls",
		`namespaces: [""]`:                    "",
		"resources: [{group: apps}]":          "",
		"resources: [{}]":                     "pls",
		"resources: [{resources: [pods]}]":    "ps",
		"resources: [{resources: [pods/*]}]":  "pls",
		"resources: [{resources: ['*/log']}]": "l",
		"resources: [{resources: ['*'], resourceNames: [p]}]": "pls",
		"resources: [{resources: ['*'], resourceNames: [q]}]": "",
		"nonResourceURLs: [/healthz]":                         "",
		"nonResourceURLs: ['/healthz*']":                      "h",
		"nonResourceURLs: ['*']":                              "h",
	} {
		p := must(parsePolicy([]byte("\ufeff# saved on Windows\r\n" + strings.ReplaceAll(header, "\n", "\r\n") + "rules: [{level: Request, " + rule + "}]\r\n")))
		for name, action := range actions {
			if got := p.ruleFor(action) != nil; got != strings.Contains(want, name) {
				t.Errorf("{%s} matches %+v: %v", rule, action, got)
			}
		}
	}
}

func TestABadStartNamesItsCause(t *testing.T) {
	for _, c := range []struct{ policy, flag, want string }{
		{"", "", "policy.yaml: kind"},
		{header, "", "policy.yaml: rules: Required"},
		{header + "rules: [{level: All}]", "", "policy.yaml: rules[0].level"},
		{header + "rules: [{level: None, user: [a]}]", "", `unknown field "rules[0].user"`},
		{header + "rules: [{level: None, omitStages: [End]}]", "", "rules[0].omitStages[0]"},
		{header + "rules: [{level: None, nonResourceURLs: [healthz]}]", "", "rules[0].nonResourceURLs[0]"},
		{header + "rules: [{level: None, nonResourceURLs: [/a], namespaces: [b]}]", "", "rules[0].nonResourceURLs: Forbidden"},
		{header + "rules: [{level: None, resources: [{group: apps/v1}]}]", "", "rules[0].resources[0].group"},
		{everything, "--audit-log-mode=fast", "--audit-log-mode"},
		{everything, "--audit-log-maxage=-1", "--audit-log-maxage"},
		{everything, "--audit-log-path=" + t.TempDir(), "--audit-log-path"},
		{everything, "--audit-webhook-config-file=" + saved(t, "hook.yaml", "kind: Config"), "hook.yaml: current-context"},
	} {
		if _, err := open(t, c.policy, c.flag); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q %s: got %v, want %q", c.policy, c.flag, err, c.want)
		}
	}
}

func TestTheLogRotatesAndStaysPrivate(t *testing.T) {
	dir := t.TempDir()
	a := must(open(t, everything, "--audit-log-path="+filepath.Join(dir, "audit.log"), "--audit-log-maxsize=1", "--audit-log-mode=batch"))
	for range 15 {
		a.Begin(Request{URI: strings.Repeat("x", 100<<10)}).Completed(http.StatusOK)
	}
	must(0, a.Close())
	files, lines := must(os.ReadDir(dir)), 0
	for _, file := range files {
		lines += strings.Count(string(must(os.ReadFile(filepath.Join(dir, file.Name())))), "\n")
		if mode := must(file.Info()).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s is %v", file.Name(), mode)
		}
	}
	if len(files) != 2 || lines != 15 {
		t.Errorf("%d lines in %d files", lines, len(files))
	}
}

func TestPaddingHidesNoPatch(t *testing.T) {
	log := filepath.Join(t.TempDir(), "audit.log")
	a := must(open(t, header+"rules: [{level: Request}]", "--audit-log-path="+log, "--audit-log-maxsize=1"))
	var request Request
	request.Resource.Resource = "configmaps"
	entry := a.Begin(request)
	entry.RequestPatch([]byte(`{"pad": "`+strings.Repeat("<", 200<<10)+`"}`), types.MergePatchType)
	entry.Completed(http.StatusOK)
	if must(0, a.Close()); !strings.Contains(string(must(os.ReadFile(log))), `"requestObject"`) {
		t.Error("the event was lost")
	}
}

func TestAClosedLogLeavesNoGoroutine(t *testing.T) {
	must(0, must(open(t, everything, "--audit-log-path="+filepath.Join(t.TempDir(), "audit.log"))).Close())
	for deadline, stacks := time.Now().Add(time.Minute), make([]byte, 1<<20); strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "jack."); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatal("the goroutine that rotates is still there")
		}
	}
}

func hooked(t *testing.T, answer http.HandlerFunc, args ...string) *Auditor {
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	config := fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '%s/events'}}]}", server.URL)
	a := must(open(t, everything, append(args, "--audit-webhook-initial-backoff=0", "--audit-webhook-config-file="+saved(t, "hook", config))...))
	t.Cleanup(func() { _ = a.Close() })
	return a
}

func TestTheWebhookGetsBatchesAndASecondChance(t *testing.T) {
	var calls atomic.Int32
	batches := make(chan auditv1.EventList, 2)
	a := hooked(t, func(w http.ResponseWriter, r *http.Request) {
		var list auditv1.EventList
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if err := json.NewDecoder(r.Body).Decode(&list); err != nil || r.URL.Path != "/events" {
			t.Errorf("%s: %v", r.URL, err)
		}
		batches <- list
	}, "--audit-webhook-batch-max-size=2", "--audit-webhook-batch-max-wait=1h")
	for _, id := range []string{"a", "b", "c"} {
		a.Begin(Request{ID: id}).Completed(http.StatusOK)
	}
	if first := <-batches; first.Kind != "EventList" || len(first.Items) != 2 || first.Items[0].AuditID != "a" {
		t.Errorf("%+v", first)
	}
	if must(0, a.Close()); len(batches) != 1 || (<-batches).Items[0].AuditID != "c" {
		t.Error("closing must send what is left")
	}
}

func TestAStalledWebhookCostsOnlyItsBuffer(t *testing.T) {
	arrived, resume := make(chan struct{}, 10), make(chan struct{})
	a := hooked(t, func(http.ResponseWriter, *http.Request) {
		arrived <- struct{}{}
		<-resume
	}, "--audit-webhook-batch-max-size=1", "--audit-webhook-batch-buffer-size=3")
	defer close(resume)
	a.Begin(Request{}).Completed(http.StatusOK)
	<-arrived
	for range 10 {
		a.Begin(Request{}).Completed(http.StatusOK)
	}
	if events, lost := a.Counts(); events != 11 || lost["webhook"] != 7 {
		t.Errorf("lost %v of %d", lost, events)
	}
}

func TestOnlyStrictModeRefusesWhatItCannotRecord(t *testing.T) {
	for _, mode := range []string{modeBlocking, modeStrict} {
		a := hooked(t, http.NotFound, "--audit-webhook-mode="+mode)
		if err := a.Begin(Request{}).Received(); (err != nil) != (mode == modeStrict) {
			t.Errorf("%s: %v", mode, err)
		}
	}
}

func TestOnlyABodyThatCannotFitIsLeftOut(t *testing.T) {
	for maxSize, kept := range map[string]bool{"100": true, "1": false} {
		log := filepath.Join(t.TempDir(), "audit.log")
		a := must(open(t, header+"rules: [{level: Request}]", "--audit-log-path="+log, "--audit-log-maxsize="+maxSize))
		e := a.Begin(Request{Action: auth.Action{Resource: object.Resource{Resource: "pods"}}})
		e.RequestPatch([]byte(`{"padding": "`+strings.Repeat("x", 2<<20)+`"}`), "")
		e.Completed(http.StatusOK)
		must(0, a.Close())
		if text := string(must(os.ReadFile(log))); strings.Contains(text, "padding") != kept || strings.Contains(text, truncatedAnnotation) == kept {
			t.Errorf("with a log of %s MiB: %.500s", maxSize, text)
		}
	}
}
