package api

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/store/disk"
)

const (
	rbacRoot       = "/apis/rbac.authorization.k8s.io/v1"
	defaultRBAC    = rbacRoot + "/namespaces/default"
	defaultSecrets = "/api/v1/namespaces/default/secrets"
	defaultPods    = "/api/v1/namespaces/default/pods"
)

func (s *server) asUser(name string, groups ...string) *server {
	return s.as(must(s.authority.IssueClient(name, groups...)))
}

func (s *server) fetch(code int, text, path string, headers ...string) {
	s.t.Helper()
	s.expect(code, text, http.MethodGet, path, "", headers...)
}

// permit makes a role of rules, and binds it to a subject. With no namespace, both are the cluster's.
func (s *server) permit(namespace, name, subject string, rules ...string) {
	s.t.Helper()
	root, kind := rbacRoot+"/namespaces/"+namespace+"/", "Role"
	if namespace == "" {
		root, kind = rbacRoot+"/cluster", "ClusterRole"
	}
	s.post(201, "", root+"roles", roleOf(name, rules...))
	s.post(201, "", root+"rolebindings", bindingOf(name, kind, name, subject))
}

func roleOf(name string, rules ...string) string {
	return fmt.Sprintf("{metadata: {name: %q}, rules: [%s]}", name, strings.Join(rules, ", "))
}

func bindingOf(name, kind, role, subject string) string {
	subjectKind, subjectName, _ := strings.Cut(subject, " ")
	return fmt.Sprintf("{metadata: {name: %q}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: %q}, subjects: [{kind: %s, name: %q}]}",
		name, kind, role, subjectKind, subjectName)
}

// ruleOf takes comma-separated lists.
func ruleOf(verbs, group, resources string, names ...string) string {
	quoted := func(list ...string) string { return strings.ReplaceAll(fmt.Sprintf("%q", list), " ", ", ") }
	return fmt.Sprintf("{verbs: %s, apiGroups: [%q], resources: %s, resourceNames: %s}",
		quoted(strings.Split(verbs, ",")...), group, quoted(strings.Split(resources, ",")...), quoted(names...))
}

// covers: access.roles access.cluster-role-reuse
func TestRolesReachOnlyWhereTheyAreBound(t *testing.T) {
	s := start(t)
	ann := s.asUser("ann")
	s.permit("default", "local", "User ann", ruleOf("list", "", "secrets,nodes"))
	ann.fetch(200, "SecretList", defaultSecrets)
	ann.fetch(403, `cannot list resource \"secrets\" in API group \"\" in the namespace \"kube-system\"`, "/api/v1/namespaces/kube-system/secrets")
	ann.fetch(403, "at the cluster scope", "/api/v1/secrets")
	ann.fetch(403, "", "/api/v1/nodes")
	s.post(422, "namespaced rules cannot apply to non-resource URLs", defaultRBAC+"/roles", roleOf("paths", "{verbs: [get], nonResourceURLs: [/metrics]}"))

	s.post(201, "", rbacRoot+"/clusterroles", roleOf("wide", ruleOf("list", "", "configmaps,nodes"), "{verbs: [get], nonResourceURLs: [/metrics]}"))
	reach := func(here, elsewhere int) {
		t.Helper()
		ann.fetch(here, "", configMaps)
		for _, path := range []string{"/api/v1/namespaces/kube-system/configmaps", "/api/v1/configmaps", "/api/v1/nodes", "/metrics"} {
			ann.fetch(elsewhere, "", path)
		}
	}
	reach(403, 403)
	s.post(201, "", defaultRBAC+"/rolebindings", bindingOf("wide", "ClusterRole", "wide", "User ann"))
	reach(200, 403)
	s.post(201, "", rbacRoot+"/clusterrolebindings", bindingOf("wide", "ClusterRole", "wide", "User ann"))
	reach(200, 200)
	s.expect(422, "roleRef", http.MethodPatch, defaultRBAC+"/rolebindings/wide", `{"roleRef": {"name": "view"}}`, "Content-Type", mergePatch)
	s.expect(200, "", http.MethodDelete, rbacRoot+"/clusterroles/wide", "")
	ann.fetch(403, `RBAC: clusterrole.rbac.authorization.k8s.io \"wide\" not found`, configMaps)
}

// covers: access.additive access.list-reveals
func TestGrantsAddUp(t *testing.T) {
	s := start(t)
	s.post(201, "", defaultSecrets, "{metadata: {name: open}, data: {k: b3Blbg==}}")
	s.post(201, "", defaultSecrets, "{metadata: {name: closed}, data: {k: Y2xvc2Vk}}")
	ann, inOps := s.asUser("ann"), s.asUser("ann", "ops")
	s.permit("default", "one", "User ann", ruleOf("get,list", "", "secrets", "open"))
	ann.fetch(200, "b3Blbg==", defaultSecrets+"/open")
	ann.fetch(200, "b3Blbg==", defaultSecrets+"?fieldSelector=metadata.name=open")
	for _, rest := range []string{"/closed", "/absent", "", "?fieldSelector=metadata.name!=open", "?fieldSelector=metadata.name=closed&fieldSelector=metadata.name=open"} {
		ann.fetch(403, "", defaultSecrets+rest)
	}
	s.permit("default", "list", "Group ops", ruleOf("list", "", "secrets"))
	inOps.fetch(200, "Y2xvc2Vk", defaultSecrets) // the narrow grant takes nothing away
	inOps.fetch(403, "", defaultSecrets+"/closed")
	inOps.fetch(200, "", defaultSecrets+"/open")

	s.permit("default", "watch", "Group system:authenticated", ruleOf("watch", "", "secrets"))
	watch := must(s.asUser("anyone").CoreV1().Secrets("default").Watch(t.Context(), metav1.ListOptions{}))
	defer watch.Stop()
	if first := fmt.Sprint((<-watch.ResultChan()).Object); !strings.Contains(first, fmt.Sprintf("%d", []byte("closed"))) {
		t.Errorf("the watch showed %s", first)
	}
	s.permit("default", "accounts", "Group system:serviceaccounts", ruleOf("list", "", "configmaps"))
	s.fetch(200, "", configMaps, "Impersonate-User", "system:serviceaccount:other:any")
	ann.fetch(403, "", configMaps)
}

// covers: access.verbs-subresources
func TestVerbsAndSubresources(t *testing.T) {
	s := start(t)
	ann := s.asUser("ann")
	for request, verb := range map[string]string{
		"GET /p": "get", "GET ": "list", "GET ?watch=1": "watch", "POST ": "create", "PUT /p": "update",
		"PATCH /p": "patch", "DELETE /p": "delete", "DELETE ": "deletecollection",
	} {
		method, rest, _ := strings.Cut(request, " ")
		ann.expect(403, "cannot "+verb+" resource", method, defaultPods+rest, "")
	}
	s.permit("default", "pods", "User ann", ruleOf("*", "", "pods"))
	ann.fetch(404, "", defaultPods+"/p")
	ann.fetch(403, `cannot get resource \"pods/log\"`, defaultPods+"/p/log")

	upgrade := []string{"Connection", "Upgrade", "Upgrade", "websocket"}
	plain := ann.overHTTP1()
	for i, stream := range []string{"pods/exec", "pods/attach", "pods/portforward", "nodes/proxy"} {
		resource, subresource, _ := strings.Cut(stream, "/")
		path := map[string]string{"pods": defaultPods, "nodes": "/api/v1/nodes"}[resource] + "/p/" + subresource
		s.permit("", fmt.Sprint("get", i), "User ann", ruleOf("get", "", stream))
		plain.fetch(403, `cannot create resource \"`+stream, path, upgrade...)
		plain.expect(403, "cannot create", http.MethodPost, path, "")
		s.permit("", fmt.Sprint("create", i), "User ann", ruleOf("create", "", stream))
		plain.fetch(404, "", path, upgrade...)
	}

	s.permit("default", "scale", "User ann", ruleOf("get", "*", "*/scale"))
	ann.fetch(404, "", "/apis/apps/v1/namespaces/default/deployments/d/scale")
	ann.fetch(403, "", "/apis/apps/v1/namespaces/default/deployments/d")
	s.permit("default", "own-namespace", "User ann", ruleOf("get", "", "namespaces"))
	ann.fetch(200, "", "/api/v1/namespaces/default")
	ann.fetch(403, "", "/api/v1/namespaces/kube-system")

	// A change that would make the object is a create.
	s.permit("default", "change", "User ann", ruleOf("patch,update", "*", "configmaps,leases"))
	ann.expect(403, "cannot create", http.MethodPatch, configMaps+"/new?fieldManager=m", "{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}", "Content-Type", "application/apply-patch+yaml")
	ann.expect(403, "cannot create", http.MethodPut, "/apis/coordination.k8s.io/v1/namespaces/default/leases/new", `{"metadata": {"name": "new"}}`, "Content-Type", "application/json")
}

// covers: access.escalation
func TestNobodyGrantsMoreThanTheyHold(t *testing.T) {
	for _, mode := range []string{"Node,RBAC", "Webhook"} {
		t.Run(mode, func(t *testing.T) {
			flags := []string{"--authorization-mode=" + mode}
			if mode == "Webhook" { // which lets anyone do anything, but for the two verbs
				flags = append(flags, "--authorization-webhook-version=v1", "--authorization-webhook-config-file="+newAuthorizer(t, func(spec authorizationv1.SubjectAccessReviewSpec) string {
					return fmt.Sprintf(`{"allowed": %t}`, spec.ResourceAttributes.Verb != "escalate" && spec.ResourceAttributes.Verb != "bind")
				}).kubeconfig)
			}
			s := start(t, flags...)
			bob, secrets := s.asUser("bob"), ruleOf("get,list", "", "secrets")
			s.permit("", "delegate", "User bob", ruleOf("create,patch", rbacv1.GroupName, "roles,rolebindings,clusterroles,clusterrolebindings"))
			s.permit("default", "pods", "User bob", ruleOf("get", "", "pods"))
			s.post(201, "", defaultRBAC+"/roles", roleOf("secrets", secrets))

			bob.post(201, "", defaultRBAC+"/roles", roleOf("less", ruleOf("get", "", "pods", "one")))
			bob.post(201, "", defaultRBAC+"/rolebindings", bindingOf("less", "Role", "less", "User dan"))
			const refusal = `user \"bob\" (groups=[\"system:authenticated\"]) is attempting to grant RBAC permissions not currently held:\n`
			bob.post(403, refusal+`{APIGroups:[\"\"], Resources:[\"secrets\"], Verbs:[\"get\" \"list\"]}`, defaultRBAC+"/roles", roleOf("more", secrets))
			bob.expect(403, refusal, http.MethodPatch, defaultRBAC+"/roles/less", `{"rules": [{"verbs": ["*"], "apiGroups": [""], "resources": ["pods"]}]}`, "Content-Type", mergePatch)
			bob.post(403, refusal, rbacRoot+"/clusterroles", roleOf("wider", ruleOf("get", "", "pods")))
			bob.post(403, refusal, rbacRoot+"/namespaces/kube-system/roles", roleOf("elsewhere", ruleOf("get", "", "pods")))
			bob.post(403, "aggregationRule", rbacRoot+"/clusterroles", "{metadata: {name: all}, aggregationRule: {clusterRoleSelectors: [{}]}}")
			bob.post(403, refusal, defaultRBAC+"/rolebindings", bindingOf("more", "Role", "secrets", "User bob"))
			bob.post(403, refusal, rbacRoot+"/clusterrolebindings", bindingOf("most", "ClusterRole", "cluster-admin", "User bob"))
			bob.post(404, "", defaultRBAC+"/rolebindings", bindingOf("early", "Role", "to-come", "User bob"))
			many := strings.Repeat("a,", 999) + "a"
			bob.post(403, "too many", defaultRBAC+"/roles", roleOf("vast", ruleOf(many, "", many, strings.Split(many, ",")...)))
			long := ruleOf("get", "", "pods", slices.Repeat([]string{"a"}, 20_000)...)
			bob.post(201, "", defaultRBAC+"/roles", roleOf("long", long))
			bob.post(201, "", defaultRBAC+"/rolebindings", bindingOf("long", "Role", "long", "User bob"))
			bob.post(403, "too many", defaultRBAC+"/roles", roleOf("squared", long))
			bob.expect(200, "", http.MethodPatch, defaultRBAC+"/roles/secrets", `{"metadata": {"finalizers": ["example.com/hold"]}}`, "Content-Type", mergePatch)
			if mode == "Webhook" {
				return
			}
			s.permit("default", "bind", "User bob", ruleOf("bind", rbacv1.GroupName, "roles", "secrets"))
			bob.post(201, "", defaultRBAC+"/rolebindings", bindingOf("more", "Role", "secrets", "User dan"))
			s.permit("default", "escalate", "User bob", ruleOf("escalate", rbacv1.GroupName, "roles"))
			bob.post(201, "", defaultRBAC+"/roles", roleOf("more", secrets))
		})
	}
}

func TestAccessReviews(t *testing.T) {
	s := start(t)
	s.permit("default", "read", "Group ops", ruleOf("get", "", "pods"))
	ann := s.asUser("ann", "ops")
	const reviews = "/apis/authorization.k8s.io/v1/"
	ann.post(201, `"allowed":true,"reason":"RBAC: allowed by RoleBinding \"read/default\" of Role \"read\" to Group \"ops\""`,
		reviews+"selfsubjectaccessreviews", "{spec: {resourceAttributes: {verb: get, resource: pods, namespace: default}}}")
	ann.post(201, `"allowed":false`, reviews+"selfsubjectaccessreviews", "{spec: {resourceAttributes: {verb: get, resource: pods}}}")
	ann.post(201, `{"verbs":["get"],"apiGroups":[""],"resources":["pods"]}`, reviews+"selfsubjectrulesreviews", "{spec: {namespace: default}}")
	ann.post(403, "", reviews+"subjectaccessreviews", "{spec: {user: ann, nonResourceAttributes: {verb: get, path: /}}}")
	s.post(201, `"allowed":true`, reviews+"namespaces/default/localsubjectaccessreviews", "{spec: {groups: [ops], resourceAttributes: {verb: get, resource: pods, namespace: default}}}")
	s.post(201, `"allowed":true`, reviews+"subjectaccessreviews", `{spec: {user: "system:node:a", groups: ["system:nodes"], resourceAttributes: {verb: list, resource: pods,
  fieldSelector: {requirements: [{key: spec.nodeName, operator: In, values: [a]}]}}}}`)
}

func TestImpersonation(t *testing.T) {
	s := start(t)
	ann := s.asUser("ann")
	whoami := func(code int, text string, headers ...string) {
		t.Helper()
		ann.expect(code, text, http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}", append(headers, "Content-Type", "application/json")...)
	}
	const user, group = "Impersonate-User", "Impersonate-Group"
	whoami(403, `users \"bob\" is forbidden: User \"ann\" cannot impersonate resource \"users\" in API group \"\" at the cluster scope`, user, "bob")
	whoami(400, "without impersonating a user", group, "ops")
	s.permit("", "act", "User ann", ruleOf("impersonate", "", "users", "bob"), ruleOf("impersonate", "", "groups", "ops"),
		ruleOf("impersonate", "authentication.k8s.io", "uids,userextras/example.com/team", "7"), ruleOf("list", "", "secrets"))
	whoami(201, `"username":"bob","uid":"7","groups":["ops","system:authenticated"],"extra":{"example.com/team":["7"]}`,
		user, "bob", group, "ops", "Impersonate-Uid", "7", "Impersonate-Extra-"+url.PathEscape("example.com/team"), "7")
	whoami(403, "groups", user, "bob", group, "system:masters")
	whoami(403, "uids", user, "bob", "Impersonate-Uid", "8")
	whoami(403, "userextras/other", user, "bob", "Impersonate-Extra-Other", "7")
	ann.fetch(403, `User \"bob\" cannot list`, defaultSecrets, user, "bob")

	// The constrained form holds for the named actions alone, and adds to nobody's rights.
	s.permit("default", "cat", "User cat", ruleOf("list", "", "configmaps,secrets"))
	s.permit("", "as-cat", "User ann", ruleOf("impersonate:user-info", "authentication.k8s.io", "users", "cat"),
		ruleOf("impersonate-on:user-info:list", "", "configmaps,pods"))
	ann.fetch(200, "", configMaps, user, "cat")
	ann.fetch(403, `User \"ann\" cannot impersonate`, defaultSecrets, user, "cat")
	ann.fetch(403, `User \"cat\" cannot list`, defaultPods, user, "cat")
}

func TestAggregatedRoles(t *testing.T) {
	s := startWhole(t)
	s.post(201, "", defaultRBAC+"/rolebindings", bindingOf("admin", "ClusterRole", "admin", "User ann"))
	s.post(201, "", defaultRBAC+"/rolebindings", bindingOf("view", "ClusterRole", "view", "User bob"))
	s.letPass(0)
	ann, bob := s.asUser("ann"), s.asUser("bob")
	ann.fetch(200, "", defaultSecrets)
	bob.fetch(403, "", defaultSecrets)
	bob.fetch(200, "", defaultPods)

	const widgets = "/apis/example.com/v1/namespaces/default/widgets"
	s.post(201, "", rbacRoot+"/clusterroles", `{metadata: {name: widgets, labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}, rules: [`+ruleOf("list", "example.com", "widgets")+"]}")
	s.letPass(0)
	ann.fetch(404, "", widgets) // through view, and then edit
	s.expect(200, "", http.MethodDelete, rbacRoot+"/clusterroles/widgets", "")
	s.letPass(0)
	ann.fetch(403, "", widgets)
}

func TestControllersWriteAsThemselves(t *testing.T) {
	s := startWhole(t)
	const binding = "system:controller:replicaset-controller"
	s.expect(200, "", http.MethodPatch, rbacRoot+"/clusterroles/"+binding, `[{"op": "remove", "path": "/rules/3"}]`, "Content-Type", "application/json-patch+json")
	s.post(201, "", "/apis/apps/v1/namespaces/default/replicasets",
		"{metadata: {name: r}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}")
	s.letPass(0)
	s.fetch(200, `User \"system:serviceaccount:kube-system:replicaset-controller\" cannot create resource \"pods\"`, "/apis/apps/v1/namespaces/default/replicasets/r")
}

func TestDefaultRolesAreMendedAtStart(t *testing.T) {
	t.Parallel()
	path := t.TempDir() + "/store"
	open := func() store.Backend { return must(disk.Open(path)) }
	s := startOn(t, open())
	patch := func(path, body string) {
		s.expect(200, "", http.MethodPatch, rbacRoot+path, body, "Content-Type", mergePatch)
	}
	patch("/clusterroles/system:monitoring", `{"rules": [{"verbs": ["get"], "nonResourceURLs": ["/mine"]}]}`)
	patch("/clusterrolebindings/system:basic-user", `{"subjects": null, "metadata": {"annotations": {"rbac.authorization.kubernetes.io/autoupdate": "false"}}}`)
	s.expect(200, "", http.MethodDelete, rbacRoot+"/clusterrolebindings/system:discovery", "")
	s.post(201, "", rbacRoot+"/clusterrolebindings", bindingOf("system:discovery", "ClusterRole", "view", "User ann"))
	// It cannot answer while the server starts.
	s.post(201, "", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", `{metadata: {name: all}, webhooks: [{name: all.example.com,
  clientConfig: {service: {namespace: default, name: absent}}, sideEffects: None, admissionReviewVersions: [v1],
  rules: [{operations: ["*"], apiGroups: ["", rbac.authorization.k8s.io], apiVersions: ["*"], resources: ["*"]}]}]}`)
	if err := s.cluster.Close(); err != nil {
		t.Fatal(err)
	}

	s = startOn(t, open())
	s.fetch(200, "/mine", rbacRoot+"/clusterroles/system:monitoring")
	s.asUser("prometheus", "system:monitoring").fetch(200, "", "/metrics")
	s.asUser("bob").fetch(200, "", "/apis")
	s.asUser("bob").post(403, "", "/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}")
}

func TestARightOverOneObjectReachesNoOther(t *testing.T) {
	s := start(t)
	ann := s.asUser("ann")
	s.post(201, "", defaultSecrets, "{metadata: {name: mine}}")
	s.post(201, "", defaultSecrets, "{metadata: {name: theirs}}")
	s.permit("default", "one", "User ann", ruleOf("*", "", "secrets", "mine"))
	for _, method := range []string{"LIST", "list", "WATCH", "DELETECOLLECTION", "CREATE", "UPDATE", "get", "Delete", "TRACE"} {
		ann.expect(405, "", method, defaultSecrets+"/mine", "")
		ann.expect(403, "", method, defaultSecrets, "")
	}
	if listed := ann.expect(200, "mine", "GET", defaultSecrets+"?fieldSelector=metadata.name=mine&fieldSelector=", ""); strings.Contains(listed.body, "theirs") {
		t.Error(listed.body)
	}
	s.fetch(200, "theirs", "/api/v1/namespaces//secrets")

	// The old prefix for watches leads to nothing else.
	s.post(201, "", "/api/v1/nodes", "{metadata: {name: one}}")
	s.permit("", "watcher", "User ann", ruleOf("watch", "", "nodes/proxy"))
	ann.fetch(404, "", "/api/v1/watch/nodes/one/proxy/pods")
	ann.expect(404, "", "DELETE", "/api/v1/watch/namespaces/default/secrets/mine", "")
	s.fetch(503, "no agent", "/api/v1/nodes/one/proxy/a//../b")
}
