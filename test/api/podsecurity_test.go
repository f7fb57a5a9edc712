package api

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/settings"
)

const (
	hardenedPod       = "securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},"
	hardenedContainer = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"
)

func (s *server) secure(code int, text, mode, value string) reply {
	s.t.Helper()
	return s.mergeInto(code, text, "/api/v1/namespaces/default", fmt.Sprintf(`{"metadata": {"labels": {"pod-security.kubernetes.io/%s": %q}}}`, mode, value))
}

func (s *server) wantWarning(r reply, text string) {
	s.t.Helper()
	if got := strings.Join(r.header.Values("Warning"), "\n"); !strings.Contains(got, text) {
		s.t.Errorf("got warnings %q, want %q", got, text)
	}
}

// covers: harden.levels
func TestEachSecurityLevelIncludesTheOneBelow(t *testing.T) {
	s := start(t)
	for level, codes := range map[string][3]int{"privileged": {201, 201, 201}, "baseline": {403, 201, 201}, "restricted": {403, 403, 201}} {
		s.secure(200, "", "enforce", level)
		for _, escape := range []string{
			"hostPID: true,", "volumes: [{name: v, hostPath: {path: /}}],", "initContainers: [{name: i, image: x, securityContext: {privileged: true}}],",
		} {
			s.tryPod(codes[0], "", hardenedPod+escape, hardenedContainer)
		}
		s.tryPod(codes[1], "", "securityContext: {runAsNonRoot: true},", hardenedContainer)
		s.tryPod(codes[1], "", "securityContext: {seccompProfile: {type: RuntimeDefault}},", hardenedContainer)
		s.tryPod(codes[1], "", hardenedPod, "securityContext: {allowPrivilegeEscalation: false}")
		s.tryPod(codes[2], "", hardenedPod, hardenedContainer)
	}
}

// covers: harden.modes
func TestSecurityModes(t *testing.T) {
	s := startWhole(t)
	s.secure(422, `Invalid value: \"strictest\"`, "enforce", "strictest")
	s.secure(200, "", "warn", "baseline")
	s.wantWarning(s.post(201, "", coreDefault+"pods", podWith("a", "hostPID: true,", "")), `would violate PodSecurity \"baseline:latest\": host namespaces`)

	s.secure(200, "", "audit", "baseline")
	var pod corev1.Pod
	if err := yaml.Unmarshal([]byte(podWith("b", "hostPID: true,", "")), &pod); err != nil {
		t.Fatal(err)
	}
	result := s.cluster.API.Write(t.Context(), api.Request{Verb: api.Create, Kind: kinds.Pod, Key: object.Key{Namespace: "default"}, Object: &pod, User: auth.Server})[0]
	if got := result.Annotations["pod-security.kubernetes.io/audit-violations"]; result.Err != nil || !strings.Contains(got, "host namespaces") {
		t.Errorf("got %v, and for the audit log %q", result.Err, got)
	}

	s.wantWarning(s.secure(200, "", "enforce", "baseline"), "a (and 1 other pod): host namespaces")
	s.tryPod(403, `violates PodSecurity \"baseline:latest\": host namespaces (hostPID=true)`, "hostPID: true,", "")
	s.mergeInto(200, "", coreDefault+"pods/a", `{"metadata": {"labels": {"still": "editable"}}}`)
	s.mergeInto(403, "violates", coreDefault+"pods/a/ephemeralcontainers", `{"spec": {"ephemeralContainers": [{"name": "e", "image": "x"}]}}`)

	const deployments = "/apis/apps/v1/namespaces/default/deployments"
	s.wantWarning(s.post(201, "", deployments, `{metadata: {name: d}, spec: {selector: {matchLabels: {a: b}},
		template: {metadata: {labels: {a: b}}, spec: {hostPID: true, containers: [{name: c, image: x}]}}}}`), "would violate")
	s.runControllers()
	s.expect(200, "violates PodSecurity", "GET", deployments+"/d", "")

	const sysctl = `securityContext: {sysctls: [{name: net.ipv4.tcp_keepalive_time, value: "60"}]},` // allowed since 1.29
	s.tryPod(201, "", sysctl, "")
	s.secure(200, "", "enforce-version", "v1.28")
	s.tryPod(403, `\"baseline:v1.28\": forbidden sysctls`, sysctl, "")
}

func securityFile(fields string) string {
	return "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins:\n- name: PodSecurity\n  configuration: " +
		"{apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration, " + fields + "}\n"
}

// covers: harden.validate-only
func TestSecurityHasStaticExemptionsAndEditsNothing(t *testing.T) {
	file := securityFile("defaults: {enforce: baseline, warn: restricted}, exemptions: {usernames: [ann], namespaces: [kube-system], runtimeClasses: [vm]}")
	s := start(t, "--admission-control-config-file="+saved(t, "\ufeff"+strings.ReplaceAll(file, "\n", "\r\n")))
	s.wantWarning(s.tryPod(201, `"securityContext":{}`, "", ""), "restricted:latest")
	s.wantWithout(s.tryPod(201, "", "", ""), "allowPrivilegeEscalation")

	s.tryPod(403, "baseline:latest", "hostPID: true,", "")
	s.asUser("ann", auth.GroupMasters).tryPod(201, "", "hostPID: true,", "")
	s.post(201, "", "/api/v1/namespaces/kube-system/pods", podWith("p", "hostPID: true,", ""))
	s.post(201, "", "/apis/node.k8s.io/v1/runtimeclasses", "{metadata: {name: vm}, handler: h}")
	s.tryPod(201, "", "hostPID: true, runtimeClassName: vm,", "")
	s.wantWarning(s.mergeInto(200, "", "/api/v1/namespaces/kube-system", `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`),
		"is exempt from Pod Security, and the policy (enforce=restricted:latest) will be ignored")
}

func TestABadAdmissionFileIsNamedWithItsField(t *testing.T) {
	const head = "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\n"
	dir := t.TempDir()
	path := filepath.Join(dir, "admission.yaml")
	for content, want := range map[string]string{
		securityFile("defaults: {enforce: strict}"):                                `plugins[0].configuration: defaults.enforce: Invalid value: "strict"`,
		securityFile("defaults: {warn-version: '1.30'}"):                           "defaults.warn-version",
		securityFile("defaults: {enforced: baseline}"):                             `unknown field "defaults.enforced"`,
		head + "plugins: [{name: PodSecurity}]":                                    "either configuration or path",
		head + "plugins: [{name: PodSecurity, path: a, configuration: {}}]":        "either configuration or path",
		securityFile("exemptions: {namespaces: [A]}"):                              "exemptions.namespaces[0]",
		head + "plugins: [{name: EventRateLimit}]":                                 "plugins[0].name",
		head + "plugins: [{name: PodSecurity, path: absent, configuration: null}]": "plugins[0].path: open " + filepath.Join(dir, "absent"),
		"": "kind: Unsupported value",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := admission.Chain(must(settings.Parse([]string{"--admission-control-config-file=" + path})).Admission, nil, admission.Guards{})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want the file and %q", err, want)
		}
	}
}
