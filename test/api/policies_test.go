package api

import (
	"fmt"
	"strings"
	"testing"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/controller/policystatus"
)

// enforce configures a validating policy named p, and a binding named b that denies.
func (s *server) enforce(rule, spec string, binding ...string) {
	s.t.Helper()
	s.configure("ValidatingAdmissionPolicy", "p", "spec: {matchConstraints: {resourceRules: ["+rule+"]}, "+spec+"}")
	s.configure("ValidatingAdmissionPolicyBinding", "b", "spec: {policyName: p, validationActions: [Deny], "+strings.Join(binding, ", ")+"}")
}

func (s *server) mutateBy(name, rule, spec string, binding ...string) {
	s.t.Helper()
	s.configure("MutatingAdmissionPolicy", name, "spec: {matchConstraints: {resourceRules: ["+rule+"]}, "+spec+"}")
	s.configure("MutatingAdmissionPolicyBinding", name, "spec: {policyName: "+name+", "+strings.Join(binding, ", ")+"}")
}

// covers: extend.admission-policy
func TestAPolicyDoesWhatItsBindingSays(t *testing.T) {
	s := start(t)
	s.configure("ValidatingAdmissionPolicy", "p", "spec: {matchConstraints: {resourceRules: ["+onConfigMaps+`]}, validations: [{expression: "object.data.a == '2'"}]}`)
	s.tryMap(201, "")
	for action, want := range map[string]struct {
		code          int
		text, warning string
	}{
		"Deny":  {422, `configmaps \"m\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: failed expression: object.data.a == '2'`, ""},
		"Warn":  {201, "", `299 - "Validation failed for ValidatingAdmissionPolicy 'p' with binding 'b': failed expression: object.data.a == '2'"`},
		"Audit": {201, "", ""},
	} {
		s.configure("ValidatingAdmissionPolicyBinding", "b", "spec: {policyName: p, validationActions: ["+action+"]}")
		if got := s.tryMap(want.code, want.text).header.Get("Warning"); got != want.warning {
			t.Errorf("%s: warning %q", action, got)
		}
		s.post(201, "", configMaps+"?dryRun=All", `{metadata: {name: m}, data: {a: "2"}}`)
	}
}

func TestWhatAPolicyCanSeeAndSay(t *testing.T) {
	s := start(t)
	for _, c := range []struct {
		spec, binding string
		code          int
		text          string
	}{
		{`validations: [{expression: "false", reason: Forbidden, messageExpression: "[request.operation, request.namespace, request.userInfo.username, namespaceObject.status.phase].join(' ')"}]`,
			"", 403, "request: CREATE default admin Active"},
		{`validations: [{expression: "false", message: plain, messageExpression: "string(object.none)", reason: RequestEntityTooLarge}]`, "", 413, "request: plain"},
		{`variables: [{name: unused, expression: object.none}, {name: a, expression: "int(object.data.a)"}, {name: b, expression: "variables.a + 1"}],
			validations: [{expression: "variables.b == 2 && oldObject == null && request.dryRun"}]`, "", 201, ""},
		{`variables: [{name: a, expression: "dyn(variables).a"}], validations: [{expression: "variables.a == 1"}]`, "", 422, "refers to itself"},
		{`validations: [{expression: "authorizer.group('').resource('pods').check('get').allowed() && !authorizer.serviceAccount('a', 'b').path('/metrics').check('get').allowed()"}]`, "", 201, ""},
		{`validations: [{expression: "object.none == 1"}]`, "", 422, "resulted in error: no such key: none"},
		{`validations: [{expression: "object.none == 1"}], failurePolicy: Ignore`, "", 201, ""},
		{`auditAnnotations: [{key: k, valueExpression: "string(object.none)"}]`, "", 422, "no such key: none"},
		{`validations: [{expression: "false"}], matchConditions: [{name: a, expression: "request.name != 'm'"}]`, "", 201, ""},
		{`validations: [{expression: "false"}]`, "matchResources: {objectSelector: {matchLabels: {a: b}}}", 201, ""},
		{`validations: [{expression: "false"}]`, "matchResources: {excludeResourceRules: [" + strings.Replace(onConfigMaps, "{", "{resourceNames: [m], ", 1) + "]}", 201, ""},
		{`validations: [{expression: "false"}]`, "matchResources: {excludeResourceRules: [" + strings.Replace(onConfigMaps, "{", "{resourceNames: [o], ", 1) + "]}", 422, ""},
	} {
		s.enforce(onConfigMaps, c.spec, c.binding)
		s.tryMap(c.code, c.text)
	}
}

func TestAPolicyIsCheckedWithEachOfItsParameters(t *testing.T) {
	s := start(t)
	const spec = `paramKind: {apiVersion: example.com/v2, kind: Gadget},
		validations: [{expression: "params == null || params.spec.size > 1", messageExpression: "string(params.apiVersion) + ' ' + string(params.metadata.name)"}]`
	s.enforce(onConfigMaps, spec)
	s.tryMap(422, "'p' denied request: failed to configure policy: failed to find resource referenced by paramKind")
	s.defineGadgets()
	s.tryMap(201, "")
	for name, size := range map[string]int{"large": 2, "small": 1} {
		s.post(201, "", "/apis/example.com/v1/namespaces/default/gadgets",
			fmt.Sprintf("{apiVersion: example.com/v1, kind: Gadget, metadata: {name: %s, labels: {is: %[1]s}}, spec: {size: %d}}", name, size))
	}
	for ref, denial := range map[string]string{
		"parameterNotFoundAction: Deny, name: large":                          "",
		"parameterNotFoundAction: Deny, name: small":                          "example.com/v2 small",
		"parameterNotFoundAction: Deny, selector: {}":                         "example.com/v2 small",
		"parameterNotFoundAction: Deny, selector: {matchLabels: {is: large}}": "",
		"parameterNotFoundAction: Deny, name: large, namespace: other":        "no params found",
		"parameterNotFoundAction: Allow, name: none":                          "",
	} {
		if s.enforce(onConfigMaps, spec, "paramRef: {"+ref+"}"); denial == "" {
			s.tryMap(201, "")
		} else {
			s.tryMap(422, denial)
		}
	}
}

func TestCostlyExpressionsAreCutShort(t *testing.T) {
	s := start(t)
	s.enforce(onConfigMaps, `variables: [{name: l, expression: "lists.range(100)"}],
		validations: [{expression: "variables.l.all(a, variables.l.all(b, variables.l.all(c, variables.l.all(d, variables.l.all(e, e >= 0)))))"}]`)
	s.tryMap(422, "actual cost limit exceeded")

	// Searching a text costs the product of the two lengths, here a little under what one expression may.
	s.enforce(onConfigMaps, "validations: ["+strings.Repeat(`{expression: "object.data.a.contains(object.data.a)"},`, 15)+"]")
	s.post(422, "running out of cost budget", configMaps, `{metadata: {name: m}, data: {a: `+strings.Repeat("a", 9000)+`}}`)
}

func TestNothingStandsInTheWayOfRepairingAdmission(t *testing.T) {
	s := start(t)
	const everything = `{apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}`
	s.register("Mutating", "all", everything, s.hook(denying).clientConfig)
	s.enforce(everything, `validations: [{expression: "false"}]`)
	s.tryMap(400, "admission webhook")
	s.expect(422, "ValidatingAdmissionPolicy", "DELETE", admissionAPI+"mutatingwebhookconfigurations/all", "")
	s.expect(200, "", "DELETE", admissionAPI+"validatingadmissionpolicies/p", "")
	s.expect(200, "", "DELETE", admissionAPI+"mutatingwebhookconfigurations/all", "")
	s.tryMap(201, "")
}

func TestMutatingPolicies(t *testing.T) {
	s := start(t)
	s.post(201, "", "/api/v1/namespaces/default/serviceaccounts", `{metadata: {name: default}}`)
	configuration := func(text string) string {
		return fmt.Sprintf("{patchType: ApplyConfiguration, applyConfiguration: {expression: %q}}", text)
	}
	patch := func(text string) string {
		return fmt.Sprintf("{patchType: JSONPatch, jsonPatch: {expression: %q}}", text)
	}
	for _, c := range []struct {
		mutations string
		code      int
		text      string
	}{
		{configuration(`Object{spec: Object.spec{containers: [Object.spec.containers{name: "side", image: "proxy:1"}]}}`), 201, `{"name":"side","image":"proxy:1","resources":{},"volumeMounts":[{"name":"kube-api-access-`},
		{configuration(`Object{spec: Object.spec{containers: [Object.spec.containers{name: "main", workingDir: "/w"}]}}`), 201, `"image":"app","workingDir":"/w"`},
		{configuration(`Object{spec: Object.spec{containers: [Object.spec.containers{name: "main", args: ["a"]}]}}`), 403, "may not mutate atomic arrays, maps or structs: .spec.containers[0].args"},
		{configuration(`Object{spec: Object.status{}}`), 403, "type mismatch"},
		{configuration(`Object{none: 1}`), 403, "field not declared in schema"},
		{configuration(`Object{metadata: Object.metadata{labels: {"a": "1"}}}`) + "," +
			patch(`[JSONPatch{op: "add", path: "/metadata/labels/" + jsonpatch.escapeKey("x.io/b"), value: object.metadata.labels.a}]`), 201, `"labels":{"a":"1","x.io/b":"1"}`},
		{patch(`[JSONPatch{op: "add", path: "/spec/initContainers", value: [Object.spec.initContainers{name: "init", image: "i"}]}]`), 201, `"initContainers":[{"name":"init"`},
		{patch(`[JSONPatch{op: "test", path: "/kind", value: "Node"}, JSONPatch{op: "remove", path: "/spec"}]`), 201, `"image":"app"`},
		{patch(`[JSONPatch{op: "remove", path: "/none"}]`), 403, "policy 'm' with binding 'm' denied request: JSON Patch"},
	} {
		s.mutateBy("m", onPods, "reinvocationPolicy: Never, mutations: ["+c.mutations+"]")
		s.post(c.code, c.text, hookedPods+"?dryRun=All", hookedPod)
		s.mutateBy("m", onPods, "reinvocationPolicy: Never, failurePolicy: Ignore, mutations: ["+c.mutations+"]")
		s.post(201, "", hookedPods+"?dryRun=All", hookedPod)
	}
	s.mutateBy("m", onPods, "reinvocationPolicy: Never, failurePolicy: Ignore, mutations: ["+patch(`[JSONPatch{op: "add", path: "/none", value: 1}]`)+"]")
	s.post(500, "strict decoding error", hookedPods, hookedPod)

	// A policy comes before webhooks, and again after them if it asks to.
	const onMapCreates = `{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}`
	s.register("Mutating", "a", onMapCreates, s.hook(patching(`[{"op":"copy","from":"/data/a","path":"/data/b"}]`)).clientConfig)
	for again, want := range map[string]string{"Never": `{"a":"1+","b":"1+"}`, "IfNeeded": `{"a":"1++","b":"1+"}`} {
		s.mutateBy("m", onMapCreates, "reinvocationPolicy: "+again+", mutations: ["+configuration(`Object{data: {"a": object.data.a + "+"}}`)+"]")
		s.tryMap(201, want)
	}

	s.defineGadgets()
	s.mutateBy("m", `{apiGroups: [example.com], apiVersions: [v2], resources: [gadgets], operations: [CREATE]}`,
		"paramKind: {apiVersion: v1, kind: Namespace}, reinvocationPolicy: Never, mutations: ["+configuration(`Object{spec: Object.spec{size: size(params.metadata.name)}}`)+"]",
		"paramRef: {name: default, parameterNotFoundAction: Deny}")
	s.post(201, `"spec":{"colour":"red","size":7}`, "/apis/example.com/v1/namespaces/default/gadgets", `{apiVersion: example.com/v1, kind: Gadget, metadata: {name: g}}`)
}

func TestAPolicyIsToldOfFieldsThatItsKindsLack(t *testing.T) {
	s := start(t)
	s.cluster.Run("policies", auth.Controller("validatingadmissionpolicy-status-controller"), "test", policystatus.Run)
	s.defineGadgets()
	const onGadgets = `{apiGroups: [example.com], apiVersions: [v2], resources: [gadgets], operations: [CREATE]}`
	for rule, want := range map[string]string{
		onPods:    `"typeChecking":{"expressionWarnings":[{"fieldRef":"spec.validations[1].expression","warning":"/v1, Kind=Pod: ERROR: \u003cinput\u003e:1:12: undefined field 'size'`,
		onGadgets: `"status":{"observedGeneration":1,"typeChecking":{}}`,
	} {
		s.enforce(rule, `paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [
			{expression: "object.metadata.namespace == params.data.a && 'a' in object.metadata.labels"}, {expression: "object.spec.size > 1"}]`)
		s.runControllers()
		s.expect(200, want, "GET", admissionAPI+"validatingadmissionpolicies/p", "")
	}
}
