package api

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

const deployments = "/apis/apps/v1/namespaces/default/deployments"

const webManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      tolerations: [{key: a, operator: Exists}]
      containers:
      - {name: app, image: "app:1", resources: {limits: {cpu: 0.5}}, env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}
      - {name: log, image: "log:1"}
`

func (s *server) web() *appsv1.Deployment {
	return must(s.AppsV1().Deployments("default").Get(s.t.Context(), "web", metav1.GetOptions{}))
}

func TestABadRequestGetsAStatusAndChangesNothing(t *testing.T) {
	s := start(t)
	s.expect(201, "", "POST", configMaps, `{"metadata": {"name": "m"}}`)
	before := s.revision()
	bomb := "a: &a [x,x,x,x,x,x,x,x,x]\n"
	for level := 'b'; level <= 'j'; level++ {
		bomb += fmt.Sprintf("%c: &%[1]c [%s]\n", level, strings.Repeat(fmt.Sprintf("*%c,", level-1), 9))
	}
	doubling := `[{"op": "add", "path": "/x", "value": ["grow"]}` + strings.Repeat(`, {"op": "copy", "from": "/x", "path": "/x/-"}`, 60) + "]"
	for name, test := range map[string]struct {
		method, path, contentType, body string
		code                            int32
		reason                          metav1.StatusReason
	}{
		"cut JSON":           {"POST", "", "", `{"metadata": {"name": `, 400, "BadRequest"},
		"no body":            {"POST", "", "", "", 400, "BadRequest"},
		"wrong type":         {"POST", "", "", `{"metadata": {"name": "n"}, "data": []}`, 400, "BadRequest"},
		"other kind":         {"POST", "", "", `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "n"}}`, 400, "BadRequest"},
		"other version":      {"POST", "", "", `{"apiVersion": "v2", "kind": "ConfigMap", "metadata": {"name": "n"}}`, 400, "BadRequest"},
		"other namespace":    {"POST", "", "", `{"metadata": {"name": "n", "namespace": "kube-system"}}`, 400, "BadRequest"},
		"bad YAML":           {"POST", "", "application/yaml", "metadata: [", 400, "BadRequest"},
		"YAML bomb":          {"POST", "", "application/yaml", bomb, 400, "BadRequest"},
		"deep JSON":          {"POST", "", "", `{"x":` + strings.Repeat("[", 1e6), 400, "BadRequest"},
		"bad protobuf":       {"POST", "", runtime.ContentTypeProtobuf, "k8s\x00\xff\xff\xff", 400, "BadRequest"},
		"unknown format":     {"POST", "", "text/plain", "{}", 415, "UnsupportedMediaType"},
		"over 3 MiB":         {"POST", "", "", strings.Repeat(" ", 3<<20) + `{"metadata": {"name": "n"}}`, 413, "RequestEntityTooLarge"},
		"bad name":           {"POST", "", "", `{"metadata": {"name": "a/b"}}`, 422, "Invalid"},
		"taken name":         {"POST", "", "", `{"metadata": {"name": "m"}}`, 409, "AlreadyExists"},
		"strict":             {"POST", "?fieldValidation=Strict", "", `{"metadata": {"name": "n"}, "typo": 1}`, 400, "BadRequest"},
		"bad dry run":        {"POST", "?dryRun=Some", "", `{"metadata": {"name": "n"}}`, 422, "Invalid"},
		"post to a name":     {"POST", "/n", "", `{"metadata": {"name": "n"}}`, 405, "MethodNotAllowed"},
		"renaming":           {"PUT", "/m", "", `{"metadata": {"name": "n"}}`, 400, "BadRequest"},
		"misnamed update":    {"PUT", "/n", "", `{"metadata": {"name": "m"}}`, 400, "BadRequest"},
		"stale update":       {"PUT", "/m", "", `{"metadata": {"name": "m", "resourceVersion": "1"}, "data": {"k": "v"}}`, 409, "Conflict"},
		"update of nothing":  {"PUT", "/n", "", `{"metadata": {"name": "n"}}`, 404, "NotFound"},
		"no such part":       {"PUT", "/m/status", "", `{"metadata": {"name": "m"}}`, 404, "NotFound"},
		"cut patch":          {"PATCH", "/m", mergePatch, `{"data":`, 400, "BadRequest"},
		"null patch":         {"PATCH", "/m", mergePatch, `null`, 400, "BadRequest"},
		"renaming patch":     {"PATCH", "/m", mergePatch, `{"metadata": {"name": "n"}}`, 400, "BadRequest"},
		"ill-typed patch":    {"PATCH", "/m", mergePatch, `{"data": {"k": 1}}`, 422, "Invalid"},
		"failed test":        {"PATCH", "/m", "application/json-patch+json", `[{"op": "test", "path": "/kind", "value": "Pod"}]`, 422, "Invalid"},
		"doubling patch":     {"PATCH", "/m", "application/json-patch+json", doubling, 422, "Invalid"},
		"bad directive":      {"PATCH", "/m", "application/strategic-merge-patch+json", `{"$patch": "eat"}`, 400, "BadRequest"},
		"anonymous apply":    {"PATCH", "/m", "application/apply-patch+yaml", `{"apiVersion": "v1", "kind": "ConfigMap"}`, 422, "Invalid"},
		"wrong precondition": {"DELETE", "/m", "", `{"preconditions": {"uid": "other"}}`, 409, "Conflict"},
		"bad propagation":    {"DELETE", "/m?propagationPolicy=Sideways", "", "", 422, "Invalid"},
		"bad selector":       {"DELETE", "?labelSelector=a%20b", "", "", 400, "BadRequest"},
		"unknown field":      {"GET", "?fieldSelector=data.k%3Dv", "", "", 400, "BadRequest"},
		"future version":     {"GET", "?resourceVersion=999999", "", "", 504, "Timeout"},
	} {
		r := s.send(test.method, configMaps+test.path, test.body, "Content-Type", test.contentType)
		if status := r.status(); status.Kind != "Status" || status.Code != test.code || int32(r.code) != test.code || status.Reason != test.reason {
			t.Errorf("%s: got %d %.300s", name, r.code, r.body)
		}
	}
	unsized := io.MultiReader(strings.NewReader(strings.Repeat(" ", 3<<20)), strings.NewReader(`{"metadata": {"name": "n"}}`))
	if r := s.stream("POST", configMaps, unsized); r.code != 413 {
		t.Errorf("a long body of unknown length got %d", r.code)
	}
	s.expect(201, `"name":"n"`, "POST", configMaps+"?dryRun=All", `{"metadata": {"name": "n"}}`)
	s.expect(200, "Success", "DELETE", configMaps+"/m?dryRun=All", "{}")
	if after := s.revision(); after != before {
		t.Errorf("the revision went from %s to %s", before, after)
	}
}

func TestEveryFormatGivesTheSameObject(t *testing.T) {
	s := start(t)
	saved := "\ufeff# As an editor on Windows saves it.\r\n---\r\n" + strings.ReplaceAll(webManifest, "\n", "\r\n")
	s.expect(201, `"cpu":"500m"`, "POST", deployments, saved, "Content-Type", "application/yaml")
	want := s.web()
	for _, format := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		config := rest.CopyConfig(s.config)
		config.ContentType, config.AcceptContentTypes = format, format
		client := must(kubernetes.NewForConfig(config)).AppsV1().Deployments("default")
		list := must(client.List(t.Context(), metav1.ListOptions{}))
		if diff := cmp.Diff([]appsv1.Deployment{*want}, list.Items); diff != "" {
			t.Errorf("%s: %s", format, diff)
		}
		if updated := must(client.Update(t.Context(), want, metav1.UpdateOptions{})); updated.ResourceVersion != want.ResourceVersion {
			t.Errorf("%s: writing it back changed it: %s", format, cmp.Diff(want, updated))
		}
	}
	var list appsv1.DeploymentList
	if err := yaml.UnmarshalStrict([]byte(s.send("GET", deployments, "", "Accept", "application/yaml").body), &list); err != nil || !cmp.Equal(list.Items[0], *want) {
		t.Errorf("YAML: %v %s", err, cmp.Diff(list.Items, want))
	}
	s.expect(200, `"cells":["web","0/1",0,0,"0s"`, "GET", deployments, "", "Accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
	s.expect(406, "NotAcceptable", "GET", deployments, "", "Accept", "text/html")
}

// covers: client.patch-types
func TestPatchTypes(t *testing.T) {
	s := start(t)
	s.expect(201, "", "POST", deployments, webManifest, "Content-Type", "application/yaml")
	for _, step := range []struct{ contentType, patch, want string }{
		{"application/strategic-merge-patch+json", `{"containers": [{"name": "log", "image": "log:2"}], "tolerations": [{"key": "b"}]}`, "[app:1 log:2] b"},
		{"application/json-patch+json", `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "app:2"}]`, "[app:2 log:2] b"},
		{mergePatch, `{"containers": [{"name": "only", "image": "only:1"}]}`, "[only:1] b"},
	} {
		if strings.HasPrefix(step.patch, "{") {
			step.patch = `{"spec": {"template": {"spec": ` + step.patch + `}}}`
		}
		s.expect(200, "", "PATCH", deployments+"/web", step.patch, "Content-Type", step.contentType)
		spec := s.web().Spec.Template.Spec
		var images []string
		for _, container := range spec.Containers {
			images = append(images, container.Image)
		}
		if got := fmt.Sprint(images, " ", spec.Tolerations[0].Key); got != step.want || len(spec.Tolerations) != 1 {
			t.Errorf("%s: got %s, want %s", step.contentType, got, step.want)
		}
	}
	s.define("", widgetV1)
	s.expect(201, "", "POST", widgets, widget("v1", "w", "spec: {size: 1}"))
	s.expect(415, "UnsupportedMediaType", "PATCH", widgets+"/w", `{"spec": {"size": 2}}`, "Content-Type", strategicPatch)
	s.mergeInto(200, `"size":2`, widgets+"/w", "{spec: {size: 2}}")
	s.expect(200, `"size":3`, "PATCH", widgets+"/w", `[{"op": "replace", "path": "/spec/size", "value": 3}]`, "Content-Type", jsonPatch)
}

func TestStatusAndScaleAreWrittenApartAndEachWriterOwnsItsFields(t *testing.T) {
	s := start(t)
	apply := func(code int, text, query, manifest string) {
		t.Helper()
		s.expect(code, text, "PATCH", deployments+"/web?fieldManager=git"+query, manifest, "Content-Type", "application/apply-patch+yaml")
	}
	manifest := webManifest + "  replicas: 1\n"
	apply(201, `"generation":1`, "", manifest)
	applied := s.web()
	if err := s.clock.Advance(time.Second); err != nil {
		t.Fatal(err)
	}
	if apply(200, "", "", manifest); s.web().ResourceVersion != applied.ResourceVersion {
		t.Errorf("applying the same manifest again changed the object: %s", cmp.Diff(applied, s.web()))
	}

	both := `{"spec": {"minReadySeconds": %d}, "status": {"replicas": %[1]d}}`
	s.expect(200, "", "PATCH", deployments+"/web?fieldManager=editor", fmt.Sprintf(both, 5), "Content-Type", mergePatch)
	s.expect(200, "", "PATCH", deployments+"/web/status", fmt.Sprintf(both, 7), "Content-Type", mergePatch, "User-Agent", "reporter/v1")
	s.expect(200, `"spec":{"replicas":3},"status":{"replicas":7,"selector":"app=web"}`,
		"PUT", deployments+"/web/scale?fieldManager=scaler", `{"metadata": {"name": "web"}, "spec": {"replicas": 3}}`)
	s.expect(422, "spec.replicas", "PATCH", deployments+"/web/scale", `{"spec": {"replicas": -1}}`, "Content-Type", mergePatch)
	web := s.web()
	if got := fmt.Sprint(web.Generation, web.Spec.MinReadySeconds, *web.Spec.Replicas, web.Status.Replicas); got != "3 5 3 7" {
		t.Errorf("generation, minReadySeconds, replicas and status.replicas are %s", got)
	}
	owners := map[string]string{}
	for _, entry := range web.ManagedFields[1:] {
		owners[entry.Manager+"/"+entry.Subresource] = entry.FieldsV1.String()
	}
	if diff := cmp.Diff(map[string]string{
		"editor/":         `{"f:spec":{"f:minReadySeconds":{}}}`,
		"reporter/status": `{"f:status":{"f:replicas":{}}}`,
		"scaler/scale":    `{"f:spec":{"f:replicas":{}}}`,
	}, owners); diff != "" {
		t.Error(diff)
	}
	apply(409, `conflict with \"scaler\"`, "", webManifest+"  replicas: 9\n")
	apply(200, `"replicas":9`, "&force=true", webManifest+"  replicas: 9\n")
}

func TestWarnings(t *testing.T) {
	s := start(t)
	const pod = `{"metadata": {"name": "p"}, "typo": 1, "spec": {"securityContext": {"seLinuxOptions": {"level": "s0"}}, "containers": [{"name": "c", "image": "i"}]}}`
	r := s.expect(201, "", "POST", "/api/v1/namespaces/default/pods", pod)
	if diff := cmp.Diff([]string{`299 - "unknown field \"typo\""`, `299 - "spec.securityContext.seLinuxOptions: not supported by Proa"`}, r.header["Warning"]); diff != "" {
		t.Error(diff)
	}
	r = s.expect(200, "", "PATCH", "/api/v1/namespaces/default/pods/p", `{"metadata": {"labels": {"a": "b"}}}`, "Content-Type", mergePatch)
	if warnings := r.header["Warning"]; len(warnings) > 0 {
		t.Errorf("warned again: %q", warnings)
	}
}

func TestPodsAreBoundOnceAndDeletedGracefully(t *testing.T) {
	s := start(t)
	const pods = "/api/v1/namespaces/default/pods"
	for _, name := range []string{"bound", "loose"} {
		s.expect(201, "", "POST", pods, `{"metadata": {"name": "`+name+`"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}`)
	}
	s.expect(201, "Success", "POST", pods+"/bound/binding", `{"metadata": {"name": "bound"}, "target": {"name": "n1"}}`)
	s.expect(409, `already assigned to node \"n1\"`, "POST", pods+"/bound/binding", `{"metadata": {"name": "bound"}, "target": {"name": "n2"}}`)
	s.expect(422, "may not change fields", "PATCH", pods+"/bound", `{"spec": {"nodeName": "n2"}}`, "Content-Type", mergePatch)
	s.expect(200, `"name":"bound"`, "GET", pods+"?fieldSelector=spec.nodeName%3Dn1", "")
	s.expect(200, `"name":"loose"`, "GET", pods+"?fieldSelector=spec.nodeName%3D,status.phase!%3DRunning", "")

	s.expect(200, `"deletionTimestamp":"2030-01-01T00:00:30Z"`, "DELETE", pods+"/bound", "")
	s.expect(200, `"deletionTimestamp":"2030-01-01T00:00:30Z"`, "DELETE", pods+"/bound?gracePeriodSeconds=60", "")
	s.expect(200, `"deletionTimestamp":"2030-01-01T00:00:05Z"`, "DELETE", pods+"/bound?gracePeriodSeconds=5", "")
	s.expect(409, "object is being deleted", "POST", pods, `{"metadata": {"name": "bound"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}`)
	s.expect(200, "", "DELETE", pods+"/bound?gracePeriodSeconds=0", "")
	s.expect(200, "", "DELETE", pods+"/loose", "")
	s.expect(200, `"items":[]`, "GET", pods, "")
}

func TestNamespacesGuardTheirContent(t *testing.T) {
	s := start(t)
	s.expect(404, `namespaces \"team\" not found`, "POST", "/api/v1/namespaces/team/configmaps", `{"metadata": {"name": "m"}}`)
	s.expect(201, `"phase":"Active"`, "POST", "/api/v1/namespaces", `{"metadata": {"name": "team"}}`)
	s.expect(201, "", "POST", "/api/v1/namespaces/team/configmaps", `{"metadata": {"name": "m", "finalizers": ["example.com/hold"]}}`)
	s.expect(200, `"phase":"Terminating"`, "DELETE", "/api/v1/namespaces/team", "")
	s.expect(403, "NamespaceTerminating", "POST", "/api/v1/namespaces/team/configmaps", `{"metadata": {"name": "late"}}`)
	s.expect(202, "deletionTimestamp", "DELETE", "/api/v1/namespaces/team/configmaps/m", "")
	s.expect(200, "", "PUT", "/api/v1/namespaces/team/finalize", `{"metadata": {"name": "team"}, "status": {"phase": "Terminating"}}`)
	s.expect(404, "", "GET", "/api/v1/namespaces/team", "")
	s.expect(403, "may not be deleted", "DELETE", "/api/v1/namespaces/default", "")
}
