package real

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/explain"
)

// diagnosis waits until `proa why` finds one problem, of some cause, and exits with 1 for it.
func (c *cluster) diagnosis(cause explain.Cause, args ...string) explain.Problem {
	c.t.Helper()
	var report explain.Report
	c.until(strings.Join(args, " "), fmt.Sprint([]explain.Cause{cause}, " exit status 1"), func() string {
		output, err := c.try(append([]string{"why", "-o", "json"}, args...)...)
		if report = (explain.Report{}); json.Unmarshal([]byte(output), &report) != nil {
			return output
		}
		var causes []explain.Cause
		for _, problem := range report.Problems {
			causes = append(causes, problem.Cause)
		}
		return fmt.Sprint(causes, " ", err)
	})
	return report.Problems[0]
}

// The cases that need real containers, or the router. test/kubectl has the rest.
func TestWhy(t *testing.T) {
	c := realCluster(t)
	c.apply(sizedPod("crash", "args: [echo, last words, then, exit, '7']", ""))
	c.apply(sizedPod("hungry", "args: [allocate, '100'], resources: {limits: {memory: 32Mi}}", ""))
	c.apply(sizedPod("lost", "command: [/nowhere]", ""))
	c.until("the crash's log", "[last words]", func() string { return fmt.Sprint(c.diagnosis(explain.Crash, "pod/crash").Logs) })
	c.diagnosis(explain.OutOfMemory, "pod/hungry")
	c.expectIn("the summary", c.diagnosis(explain.Crash, "pod", "lost").Summary, "cannot run its command")

	for args, want := range map[string]string{
		"-n kube-public":                  "No problem found with namespace/kube-public.\n<nil>",
		"pod/crsh":                        "did you mean crash?\nexit status 2",
		"--as visitor get pods":           "kubectl --kubeconfig=" + c.dir + "/kubeconfig -n default create",
		"--colour":                        "see `proa why --help`\nexit status 2",
		"--as visitor list pods":          "EOF\nexit status 1",
		"--as visitor pod/crash":          "in the namespace \"default\"\nexit status 2",
		"--server https://127.0.0.1:1 -A": "connection refused\nexit status 2",
	} {
		output, err := c.try(append([]string{"why"}, strings.Fields(args)...)...)
		c.expectIn(args, fmt.Sprint(output, err), want)
	}

	c.installGatewayAPI()
	c.apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: front},
  spec: {gatewayClassName: proa, listeners: [{name: web, port: 80, protocol: HTTP, hostname: "*.shop.test"}]}}`)
	c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: team}}`)
	for _, route := range []struct {
		namespace, name, parent, host string
		cause                         explain.Cause
	}{
		{"default", "misspelt", "name: frnt", "a.shop.test", explain.MissingGateway},
		{"default", "stray", "name: front", "other.test", explain.RouteNotAccepted},
		{"default", "section", "name: front, sectionName: secure", "b.shop.test", explain.RouteNotAccepted},
		{"team", "outsider", "name: front, namespace: default", "c.shop.test", explain.RouteNotAccepted},
	} {
		c.apply(fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {namespace: %s, name: %s}, spec: {parentRefs: [{%s}], hostnames: [%s]}}`,
			route.namespace, route.name, route.parent, route.host))
		c.patchAsKubectl(c.diagnosis(route.cause, "-n", route.namespace, "httproute/"+route.name).Fixes[0].Commands[0].Args)
		c.until(route.name, "True", func() string {
			return c.field("namespaces/"+route.namespace+"/httproutes/"+route.name, `{.status.parents[0].conditions[?(@.type=="Accepted")].status}`)
		})
		c.run("why", "-n", route.namespace, "httproute/"+route.name)
	}
}

// patchAsKubectl takes "--kubeconfig=FILE -n NAMESPACE patch KIND.GROUP/NAME --type=TYPE -p PATCH", for a kind of Gateway API.
func (c *cluster) patchAsKubectl(args []string) {
	c.t.Helper()
	args = args[1:]
	kind, name, _ := strings.Cut(args[3], ".gateway.networking.k8s.io/")
	how := map[bool]types.PatchType{true: types.JSONPatchType, false: types.MergePatchType}[slices.Contains(args, "--type=json")]
	c.check(c.RESTClient().Patch(how).AbsPath(gatewayAPI, "namespaces", args[1], kind+"s", name).Body([]byte(args[6])).Do(c.t.Context()).Error())
}
