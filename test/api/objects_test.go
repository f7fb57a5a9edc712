package api

import (
	"bufio"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
)

// covers: object.shape
func TestTheKindChoosesTheSchemaAndTheServerFillsInTheRest(t *testing.T) {
	s := start(t)
	const manifest = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m", "uid": "mine", "labels": {"a": "b"}}, %s}`
	s.expect(400, `unknown field \"spec\"`, "POST", configMaps+"?fieldValidation=Strict", fmt.Sprintf(manifest, `"spec": {}`))
	s.expect(400, "does not match the expected API version", "POST", deployments, fmt.Sprintf(manifest, `"data": {}`))
	s.expect(201, `"data":{"a":"b"},"binaryData":{"c":"AA=="}`, "POST", configMaps, fmt.Sprintf(manifest, `"data": {"a": "b"}, "binaryData": {"c": "AA=="}`))
	m := must(s.CoreV1().ConfigMaps("default").Get(t.Context(), "m", metav1.GetOptions{}))
	if m.Namespace != "default" || m.Labels["a"] != "b" || len(m.UID) != 36 || m.ResourceVersion == "" {
		t.Errorf("got %v", m.ObjectMeta)
	}
	s.expect(201, `"phase":"Pending"`, "POST", "/api/v1/namespaces/default/pods",
		`{"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}`)
}

// covers: object.labels-annotations
func TestLabelsSelectAndAnnotationsHoldAnything(t *testing.T) {
	s := start(t)
	s.add("m", strings.Repeat("x", 63))
	const m = configMaps + "/m"
	s.mergeInto(422, "no more than 63", m, `{metadata: {labels: {set: `+strings.Repeat("x", 64)+`}}}`)
	s.mergeInto(422, "metadata.labels", m, `{metadata: {labels: {set: "a b"}}}`)
	s.mergeInto(200, "", m, `{metadata: {annotations: {a: '{"b": [1]}'}}}`)
	room := 256<<10 - len(`a{"b": [1]}c`)
	s.mergeInto(200, "", m, `{metadata: {annotations: {c: `+strings.Repeat("x", room)+`}}}`)
	s.mergeInto(422, "262144", m, `{metadata: {annotations: {d: ""}}}`)
	s.expect(200, `"name":"m"`, "GET", configMaps+"?labelSelector=set", "")
	s.expect(200, `"items":[]`, "GET", configMaps+"?labelSelector=a", "")
	s.expect(400, "", "GET", configMaps+"?fieldSelector=metadata.annotations.a%3Db", "")
}

// covers: object.optimistic-concurrency
func TestConcurrentWritersLoseNothing(t *testing.T) {
	s := start(t)
	s.add("m", "in")
	client := s.CoreV1().ConfigMaps("default")
	stale := must(client.Get(t.Context(), "m", metav1.GetOptions{}))
	patient := retry.DefaultRetry
	patient.Steps, patient.Duration = 1000, 0
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() { s.mergeInto(200, "", configMaps+"/m", fmt.Sprintf("{data: {k%d: v}}", i)) })
		writers.Go(func() {
			if err := retry.RetryOnConflict(patient, func() error {
				m := must(client.Get(t.Context(), "m", metav1.GetOptions{}))
				m.Labels["set"] += "x"
				_, err := client.Update(t.Context(), m, metav1.UpdateOptions{})
				return err
			}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	m := must(client.Get(t.Context(), "m", metav1.GetOptions{}))
	if len(m.Data) != 8 || m.Labels["set"] != "inxxxxxxxx" || m.ResourceVersion == stale.ResourceVersion {
		t.Errorf("got %v", m)
	}
	s.expect(409, "Conflict", "PUT", configMaps+"/m", `{"metadata": {"name": "m", "resourceVersion": "`+stale.ResourceVersion+`"}}`)
	s.mergeInto(409, "Conflict", configMaps+"/m", `{metadata: {resourceVersion: "`+stale.ResourceVersion+`"}}`)
}

func TestEveryKindGivesABookmarkAsATable(t *testing.T) {
	s := start(t)
	_, lists, err := s.Discovery().ServerGroupsAndResources()
	if err != nil {
		t.Fatal(err)
	}
	for _, list := range lists {
		root := "/apis/"
		if must(schema.ParseGroupVersion(list.GroupVersion)).Group == "" {
			root = "/api/"
		}
		for _, resource := range list.APIResources {
			if !slices.Contains(resource.Verbs, "watch") {
				continue
			}
			request := must(http.NewRequest(http.MethodGet, s.config.Host+root+list.GroupVersion+"/"+resource.Name+
				"?watch=1&labelSelector=none&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan", nil))
			request.Header.Set("Accept", asTable)
			response := must(s.http.Do(request)) //nolint:bodyclose // closed below
			if line, _ := bufio.NewReader(response.Body).ReadString('\n'); !strings.HasPrefix(line, `{"type":"BOOKMARK"`) {
				t.Errorf("%s: got %.200s", resource.Name, line)
			}
			_ = response.Body.Close()
		}
	}
}

func TestAContinueTokenMustBeOne(t *testing.T) {
	s := start(t)
	s.expect(400, "invalid continue token", "GET", configMaps+"?continue=e30", "")
	s.expect(400, "not allowed when using continue", "GET", configMaps+"?continue=e30&resourceVersion=999999", "")
}

func TestOnlyADryRunMayCreateWithAResourceVersion(t *testing.T) {
	s := start(t)
	const copied = `{"metadata": {"name": "m", "resourceVersion": "7"}}`
	s.expect(201, "", "POST", configMaps+"?dryRun=All", copied)
	s.expect(500, "", "POST", configMaps, copied)
}
