package real

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// in returns the cluster for a subtest.
func (c *cluster) in(t *testing.T) *cluster {
	sub := *c
	sub.t = t
	return &sub
}

// server is a Pod that answers HTTP at a port named http. More may add to its spec.
func server(name, app, node string, port int, more string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %s, labels: {app: %s}}
spec: {nodeName: "%s", %s containers: [{name: app, image: %s, args: [serve, "%d"], ports: [{name: http, containerPort: %[6]d}],
  readinessProbe: {httpGet: {path: /ready, port: http}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 10}}]}`, name, app, node, more, appImage, port)
}

// start applies Pods, and returns each by its name once it is ready.
func (c *cluster) start(manifests ...string) map[string]*corev1.Pod {
	c.t.Helper()
	c.apply(strings.Join(manifests, "\n---\n"))
	pods := map[string]*corev1.Pod{}
	for _, manifest := range manifests {
		_, rest, _ := strings.Cut(manifest, "{name: ")
		name := rest[:strings.IndexAny(rest, ",}")]
		pods[name] = c.awaitPod(name, "ready", ready)
	}
	return pods
}

// service applies one, and returns it once it has any load balancer that it asks for.
func (c *cluster) service(name, spec string) *corev1.Service {
	c.t.Helper()
	c.apply(fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata: {name: %s}\nspec: {%s}", name, spec))
	return await(c, c.CoreV1().RESTClient(), "services", "metadata.name="+name, "the Service "+name, func(found []*corev1.Service) bool {
		return len(found) == 1 && (found[0].Spec.Type != corev1.ServiceTypeLoadBalancer || len(found[0].Status.LoadBalancer.Ingress) > 0)
	})[0]
}

func (c *cluster) nodeAddress(name string) string {
	return must(c.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})).Status.Addresses[0].Address
}

// distinct returns the different words of a text, in order.
func distinct(text string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(strings.Fields(text)))), " ")
}

// sees repeats a command in a Pod until the different words that it prints, whether it fails or not, are as wanted.
func (c *cluster) sees(pod, command, want string) {
	c.t.Helper()
	c.until(command+" in "+pod, distinct(want), func() string {
		output, _ := c.exec(pod, strings.Fields(command)...)
		return distinct(output)
	})
}

func (c *cluster) until(what, want string, ask func() string) {
	c.t.Helper()
	for began := time.Now(); ; {
		got := ask()
		if got == want {
			return
		}
		if time.Since(began) > patience/2 {
			c.t.Fatalf("%s kept giving %q, and never %q", what, got, want)
		}
	}
}

// often repeats a command so many times that each of a few endpoints is all but sure to be chosen.
func often(command string) string { return strings.Repeat(command+" then ", 40) }

var once = &http.Client{Timeout: patience / 20, Transport: &http.Transport{DisableKeepAlives: true}}

// fetch returns the answer, or else what went wrong.
func fetch(client *http.Client, url string) string {
	response, err := client.Get(url)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return response.Status
	}
	return strings.TrimSpace(string(body))
}

// hostSees is sees for this host, and many requests.
func (c *cluster) hostSees(url, want string) {
	c.t.Helper()
	c.until(url, distinct(want), func() (all string) {
		for range 40 {
			answer := fetch(once, url)
			if all += " " + answer; !strings.Contains(want, answer) {
				break
			}
		}
		return distinct(all)
	})
}
