package api

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/settings"
)

const (
	coreDefault   = "/api/v1/namespaces/default/"
	tokenMountDir = `"mountPath":"/var/run/secrets/kubernetes.io/serviceaccount"`
)

// podWith takes YAML fields of the spec, each with its comma, and of the one container.
func podWith(name, spec, container string) string {
	return fmt.Sprintf("{metadata: {name: %s}, spec: {%s containers: [{name: c, image: x, %s}]}}", name, spec, container)
}

// tryPod creates a Pod named p in a dry run.
func (s *server) tryPod(code int, text, spec, container string) reply {
	s.t.Helper()
	return s.post(code, text, coreDefault+"pods?dryRun=All", podWith("p", spec, container))
}

func (s *server) wantWithout(r reply, text string) {
	s.t.Helper()
	if strings.Contains(r.body, text) {
		s.t.Errorf("%q is in %s", text, r.body)
	}
}

// covers: access.automount
func TestAPodGetsItsAccountsTokenUnlessEitherDeclines(t *testing.T) {
	s := start(t)
	s.tryPod(201, `"serviceAccountName":"default"`, "", "") // before the account has been made
	s.tryPod(201, `{"serviceAccountToken":{"expirationSeconds":3607,"path":"token"}}`, "", "")
	s.tryPod(201, tokenMountDir, "", "")
	s.wantWithout(s.tryPod(201, "", "automountServiceAccountToken: false,", ""), "kube-api-access")
	s.tryPod(403, `error looking up service account default/quiet: serviceaccount \"quiet\" not found`, "serviceAccountName: quiet,", "")

	s.post(201, "", coreDefault+"serviceaccounts", "{metadata: {name: quiet}, automountServiceAccountToken: false, imagePullSecrets: [{name: pull}]}")
	s.wantWithout(s.tryPod(201, `"imagePullSecrets":[{"name":"pull"}]`, "serviceAccountName: quiet,", ""), "kube-api-access")
	s.tryPod(201, tokenMountDir, "serviceAccountName: quiet, automountServiceAccountToken: true,", "")
	s.wantWithout(s.tryPod(201, `"serviceAccountToken"`, "serviceAccountName: quiet, volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}],", ""), tokenMountDir)
	s.post(201, "", coreDefault+"serviceaccounts", "{metadata: {name: eager}, automountServiceAccountToken: true}")
	s.wantWithout(s.tryPod(201, "", "serviceAccountName: eager, automountServiceAccountToken: false,", ""), "kube-api-access")
	s.tryPod(201, `"imagePullSecrets":[{"name":"own"}]`, "serviceAccountName: quiet, imagePullSecrets: [{name: own}],", "")

	s.post(201, "", coreDefault+"serviceaccounts", `{metadata: {name: strict, annotations: {kubernetes.io/enforce-mountable-secrets: "true"}}, secrets: [{name: a}]}`)
	s.tryPod(201, "", "serviceAccountName: strict,", "envFrom: [{secretRef: {name: a}}]")
	s.tryPod(403, "service account strict does not reference that secret", "serviceAccountName: strict,", "envFrom: [{secretRef: {name: b}}]")

	const mirror = `{metadata: {name: p, annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: a, %s containers: [{name: c, image: x}]}}`
	s.post(403, "a mirror pod may not reference secrets", coreDefault+"pods", fmt.Sprintf(mirror, "volumes: [{name: v, projected: {sources: [{secret: {name: a}}]}}],"))
	s.wantWithout(s.post(201, "", coreDefault+"pods", fmt.Sprintf(mirror, "")), "serviceAccount")
}

func TestSiblingsShareTheirTokenVolume(t *testing.T) {
	s := startWhole(t)
	s.post(201, "", "/apis/apps/v1/namespaces/default/replicasets", `{metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {a: b}},
		template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: x}]}}}}`)
	s.runControllers()
	pods := s.cluster.API.Reader().List(kinds.Pod.Resource(), object.Query{})
	a, b := &pods[0].(*corev1.Pod).Spec, &pods[1].(*corev1.Pod).Spec
	if &a.Volumes[0] != &b.Volumes[0] || &a.Containers[0] != &b.Containers[0] || &a.Tolerations[0] != &b.Tolerations[0] {
		t.Errorf("each has its own copy:\n%v\n%v", a, b)
	}
}

func TestPriorityComesFromTheClass(t *testing.T) {
	const classes = "/apis/scheduling.k8s.io/v1/priorityclasses"
	s := start(t)
	s.tryPod(201, `"priority":2000001000`, "priorityClassName: system-node-critical,", "")
	s.tryPod(201, `"priority":0`, "", "")
	s.tryPod(403, "no PriorityClass with name low was found", "priorityClassName: low,", "")
	s.tryPod(403, "the integer value of priority (3) must not be provided", "priority: 3,", "")
	s.post(201, "", classes, "{metadata: {name: low}, value: 7, globalDefault: true, preemptionPolicy: Never}")
	s.tryPod(201, `"priorityClassName":"low","priority":7`, "", "")
	s.tryPod(201, `"preemptionPolicy":"Never"`, "", "")
	s.post(403, "PriorityClass low is already marked as default", classes, "{metadata: {name: other}, value: 8, globalDefault: true}")
	s.mergeInto(200, "", classes+"/low", `{"description": "still the one default"}`)
}

func TestTolerationsFollowTheirFlags(t *testing.T) {
	s := start(t, "--default-unreachable-toleration-seconds=0")
	s.tryPod(201, `not-ready","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}`, "", "")
	s.tryPod(201, `unreachable","operator":"Exists","effect":"NoExecute","tolerationSeconds":0}`, "", "")
	s.tryPod(201, `"tolerations":[{"operator":"Exists"}]`, "tolerations: [{operator: Exists}],", "")
	if warnings := s.tryPod(201, "", "", "").header.Values("Warning"); len(warnings) > 0 {
		t.Errorf("what admission adds is warned of: %q", warnings)
	}
}

func TestPluginsAreChosenByName(t *testing.T) {
	s := start(t, "--disable-admission-plugins=ServiceAccount,AlwaysDeny,ValidatingAdmissionWebhook", "--enable-admission-plugins=NodeRestriction")
	s.register("Validating", "refuser", `{operations: ["*"], apiGroups: [""], apiVersions: [v1], resources: [pods]}`, s.hook(denying).clientConfig)
	s.wantWithout(s.tryPod(201, "", "serviceAccountName: missing,", ""), "kube-api-access")
	for flags, want := range map[string]string{
		"--disable-admission-plugins=Prio":                                         `no plugin "Prio": choose from CertificateApproval, `,
		"--enable-admission-plugins=EventRateLimit":                                `no plugin "EventRateLimit"`,
		"--enable-admission-plugins=Priority --disable-admission-plugins=Priority": "Priority is in both",
	} {
		_, err := admission.Chain(must(settings.Parse(strings.Fields(flags))).Admission, nil, admission.Guards{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}

// covers: resource.limit-range
func TestLimitRangesFillInAndBound(t *testing.T) {
	s := start(t)
	s.post(201, "", coreDefault+"pods", podWith("early", "", ""))
	s.post(201, "", coreDefault+"limitranges", `{metadata: {name: l}, spec: {limits: [
		{type: Container, min: {cpu: 10m}, max: {cpu: 400m}, default: {cpu: 100m}, defaultRequest: {cpu: 50m}, maxLimitRequestRatio: {cpu: 4}},
		{type: Pod, max: {cpu: 450m}}, {type: PersistentVolumeClaim, max: {storage: 1Gi}}]}}`)
	s.tryPod(201, `"resources":{"limits":{"cpu":"100m"},"requests":{"cpu":"50m"}}`, "", "")
	s.tryPod(201, "LimitRanger plugin set: cpu request for container c; cpu limit for container c", "", "")
	s.mergeInto(200, `"resources":{}`, coreDefault+"pods/early", `{"metadata": {"labels": {"a": "b"}}}`)

	s.tryPod(403, "minimum cpu usage per Container is 10m, but request is 5m", "", "resources: {limits: {cpu: 5m}}")
	s.tryPod(403, "maximum cpu usage per Container is 400m, but limit is 401m", "", "resources: {limits: {cpu: 401m}}")
	s.tryPod(201, "", "", "resources: {requests: {cpu: 25m}}")
	s.tryPod(403, "cpu max limit to request ratio per Container is 4, but provided ratio is 5.000000", "", "resources: {requests: {cpu: 20m}}")
	s.tryPod(422, "less than or equal to cpu limit", "", "resources: {requests: {cpu: 150m}}")
	s.tryPod(403, "maximum cpu usage per Pod is 450m, but limit is 500m", "initContainers: [{name: i, image: x, restartPolicy: Always}],", "resources: {limits: {cpu: 400m}}")
	s.post(403, "maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 2Gi", coreDefault+"persistentvolumeclaims", claimOf("a", "2Gi", ""))

	s.post(201, "", coreDefault+"pods", podWith("late", "", "resources: {limits: {cpu: 200m}}"))
	s.resizeCPU(403, "but limit is 420m", "late", "420m")
}

func (s *server) resizeCPU(code int, text, pod, cpu string) {
	s.t.Helper()
	patch := fmt.Sprintf(`{"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": %q}, "limits": {"cpu": %[1]q}}}]}}`, cpu)
	s.expect(code, text, "PATCH", coreDefault+"pods/"+pod+"/resize", patch, "Content-Type", "application/strategic-merge-patch+json")
}

func claimOf(name, size, spec string) string {
	return fmt.Sprintf("{metadata: {name: %s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}, %s}}", name, size, spec)
}

func TestDefaultClassesAndResize(t *testing.T) {
	const claims, classes = coreDefault + "persistentvolumeclaims", "/apis/storage.k8s.io/v1/storageclasses"
	s := start(t)
	s.post(201, "", classes, `{metadata: {name: gold, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}, provisioner: p}`)
	s.post(201, `"storageClassName":"gold"`, claims, claimOf("a", "1Gi", ""))
	s.post(201, `"storageClassName":""`, claims, claimOf("b", "1Gi", `storageClassName: ""`))
	s.mergeInto(200, "kubernetes.io/pvc-protection", claims+"/a/status", `{"status": {"phase": "Bound"}}`)
	const grow = `{"spec": {"resources": {"requests": {"storage": "2Gi"}}}}`
	s.mergeInto(403, "must support resize", claims+"/a", grow)
	s.mergeInto(200, "", classes+"/gold", `{"allowVolumeExpansion": true}`)
	s.mergeInto(200, "", claims+"/a", grow)

	s.post(201, "", "/apis/networking.k8s.io/v1/ingressclasses",
		`{metadata: {name: edge, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}, spec: {controller: example.com/edge}}`)
	s.post(201, `"ingressClassName":"edge"`, "/apis/networking.k8s.io/v1/namespaces/default/ingresses",
		"{metadata: {name: a}, spec: {defaultBackend: {service: {name: s, port: {number: 80}}}}}")
}

func TestARuntimeClassSetsOverheadAndPlacement(t *testing.T) {
	const vm = "runtimeClassName: vm,"
	s := start(t)
	s.tryPod(403, `RuntimeClass \"vm\" not found`, vm, "")
	s.post(201, "", "/apis/node.k8s.io/v1/runtimeclasses",
		"{metadata: {name: vm}, handler: h, overhead: {podFixed: {cpu: 100m}}, scheduling: {nodeSelector: {a: b}, tolerations: [{key: k, operator: Exists}]}}")
	s.tryPod(201, `"overhead":{"cpu":"100m"}`, vm, "")
	s.tryPod(201, `"nodeSelector":{"a":"b"}`, vm, "")
	s.wantWithout(s.tryPod(201, `{"key":"k","operator":"Exists"}`, vm+"tolerations: [{key: k, value: narrow}],", ""), "narrow")
	s.tryPod(403, "conflict: runtimeClass.scheduling.nodeSelector[a] = b", vm+"nodeSelector: {a: c},", "")
	s.tryPod(403, "doesn't match RuntimeClass's defined Overhead", vm+"overhead: {cpu: 1},", "")
	s.tryPod(403, "Overhead set without corresponding RuntimeClass", "overhead: {cpu: 1},", "")
}

func TestAPodGetsItsNodesZone(t *testing.T) {
	s := start(t)
	s.post(201, "node.kubernetes.io/not-ready", "/api/v1/nodes", "{metadata: {name: a, labels: {topology.kubernetes.io/zone: west, other: x}}}")
	s.tryPod(201, `"labels":{"topology.kubernetes.io/zone":"west"}`, "nodeName: a,", "")
	s.post(201, "", coreDefault+"pods", podWith("p", "", ""))
	s.post(201, "", coreDefault+"pods/p/binding", "{metadata: {name: p}, target: {kind: Node, name: a}}")
	s.expect(200, `"labels":{"topology.kubernetes.io/zone":"west"}`, "GET", coreDefault+"pods/p", "")
}

func TestApprovingAndSigningNeedARightOverTheSigner(t *testing.T) {
	const requests, group = "/apis/certificates.k8s.io/v1/certificatesigningrequests", "certificates.k8s.io"
	asking := func(organization string) string {
		der := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "x", Organization: []string{organization}}},
			ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))
		return fmt.Sprintf("{metadata: {name: a}, spec: {username: forged, signerName: kubernetes.io/kube-apiserver-client, usages: [client auth], request: %s}}",
			base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})))
	}
	s := start(t)
	s.post(403, "with system:masters group is not allowed", requests, asking("system:masters"))
	s.post(201, `"username":"admin"`, requests, asking("team"))

	const approved = `{"status": {"conditions": [{"type": "Approved", "status": "True"}]}}`
	ann := s.asUser("ann")
	s.permit("", "edit-requests", "User ann", ruleOf("patch", group, "certificatesigningrequests/approval,certificatesigningrequests/status"))
	ann.mergeInto(403, "user not permitted to approve requests with signerName", requests+"/a/approval", approved)
	s.permit("", "approve-all", "User ann", ruleOf("approve", group, "signers", "kubernetes.io/*"))
	ann.mergeInto(200, "Approved", requests+"/a/approval", approved)
	ann.mergeInto(403, "user not permitted to sign requests with signerName", requests+"/a/status",
		fmt.Sprintf(`{"status": {"certificate": %q}}`, base64.StdEncoding.EncodeToString(s.authority.Certificate)))
}

// covers: access.default-account
func TestTheDefaultAccountComesBackAndStartsWithNoRights(t *testing.T) {
	const team = "/api/v1/namespaces/team/"
	s := startWhole(t)
	s.post(201, "", "/api/v1/namespaces", "{metadata: {name: team}}")
	s.runControllers()
	s.expect(200, "", "DELETE", team+"serviceaccounts/default", "")
	s.runControllers()
	s.post(201, `"serviceAccountName":"default"`, team+"pods", podWith("p", "", ""))

	token := must(s.CoreV1().ServiceAccounts("team").CreateToken(t.Context(), "default", &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: "p"}},
	}, metav1.CreateOptions{})).Status.Token
	asPod := func(code int, text, path string) {
		t.Helper()
		s.as(auth.KeyPair{}).expect(code, text, "GET", path, "", "Authorization", "Bearer "+token)
	}
	asPod(200, "", "/apis")
	for _, resource := range []string{"pods", "secrets", "configmaps"} {
		asPod(403, "system:serviceaccount:team:default", team+resource)
	}
	s.permit("team", "read", "ServiceAccount default", ruleOf("list", "", "pods"))
	asPod(200, "", team+"pods")
}
