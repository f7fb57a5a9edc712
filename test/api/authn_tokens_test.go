package api

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/proa-project/proa/internal/auth"
)

const appUser = "system:serviceaccount:default:app [system:serviceaccounts system:serviceaccounts:default system:authenticated]"

// withAppAccount makes an account, and one of each thing that its tokens can be bound to.
func (s *server) withAppAccount() *server {
	s.createYAML(inDefault+"serviceaccounts", "{metadata: {name: app}}")
	s.createYAML(inDefault+"secrets", "{metadata: {name: anchor}}")
	s.createYAML("/api/v1/nodes", "{metadata: {name: anchor}}")
	s.createYAML(inDefault+"pods", "{metadata: {name: anchor}, spec: {serviceAccountName: app, nodeName: anchor, containers: [{name: c, image: i}]}}")
	return s
}

func boundTo(kind string) string {
	return "boundObjectRef: {apiVersion: v1, name: anchor, kind: " + kind + "}"
}

func TestTokenNamesItsAccountPodAndNode(t *testing.T) {
	s := start(t).withAppAccount()
	before := s.revision()
	token := s.tokenOf("app", boundTo("Pod")+", expirationSeconds: 3607")
	user, now := s.bearerOf(token), s.clock.Now().Unix()
	s.knows(user, appUser)
	extra := func(key string) string { return strings.Join(user.Extra["authentication.kubernetes.io/"+key], "") }
	want := fmt.Sprintf(`{"aud":[%[1]q],"exp":%[2]d,"iat":%[3]d,"iss":%[1]q,"jti":%[4]q,"kubernetes.io":{"namespace":"default",`+
		`"node":{"name":"anchor","uid":%[5]q},"pod":{"name":"anchor","uid":%[6]q},"serviceaccount":{"name":"app","uid":%[7]q},"warnafter":%[8]d},`+
		`"nbf":%[3]d,"sub":"system:serviceaccount:default:app"}`,
		clusterIssuer, now+365*86400, now, strings.TrimPrefix(extra("credential-id"), "JTI="), extra("node-uid"), extra("pod-uid"), user.UID, now+3607)
	if got := payloadOf(token); got != want || extra("pod-name") != "anchor" || extra("node-name") != "anchor" || s.revision() != before {
		t.Errorf("%+v has claims\n%s, want\n%s", user, got, want)
	}
	for _, spec := range []string{"", boundTo("Pod") + ", audiences: [vault]"} {
		if claims := payloadOf(s.tokenOf("app", "expirationSeconds: 3607, "+spec)); strings.Contains(claims, "warnafter") {
			t.Errorf("only a Pod's token for the API is extended: %s", claims)
		}
	}

	asBrowser := "v5.channel.k8s.io, base64url.bearer.authorization.k8s.io." + base64.RawURLEncoding.EncodeToString([]byte(token))
	s.knows(s.as(auth.KeyPair{}).caller("Sec-WebSocket-Protocol", asBrowser), appUser)
	s.knows(s.as(must(must(auth.NewAuthority()).IssueClient("forger"))).caller("Authorization", "bearer "+token), appUser)
}

func TestTokenDiesWithWhatItIsBoundTo(t *testing.T) {
	for kind, path := range map[string]string{
		"Pod": inDefault + "pods/anchor", "Secret": inDefault + "secrets/anchor", "Node": "/api/v1/nodes/anchor", "": inDefault + "serviceaccounts/app",
	} {
		t.Run(kind, func(t *testing.T) {
			s, spec := start(t).withAppAccount(), ""
			if kind != "" {
				spec = boundTo(kind)
			}
			token, manifest := s.tokenOf("app", spec), s.send("GET", path, "").body
			s.expect(200, "", "PATCH", path, `{"metadata": {"finalizers": ["test.example/hold"]}}`, "Content-Type", mergePatch)
			s.send("DELETE", path+"?gracePeriodSeconds=0", "")
			s.letPass(time.Minute)
			s.knows(s.bearerOf(token), appUser)
			s.letPass(time.Second)
			s.refusesToken(token, "has been")
			s.expect(200, "", "PATCH", path, `{"metadata": {"finalizers": null}}`, "Content-Type", mergePatch)
			s.refusesToken(token, "")
			s.createYAML(path[:strings.LastIndex(path, "/")], strings.Replace(manifest, `"resourceVersion"`, `"formerly"`, 1))
			s.refusesToken(token, "")
		})
	}
}

func TestTokenIsRefusedExpiredForgedOrMeantForAnother(t *testing.T) {
	s := start(t).withAppAccount()
	token, forVault := s.tokenOf("app", "expirationSeconds: 600"), s.tokenOf("app", "audiences: [vault, bank]")
	s.refusesToken(forVault, `token audiences ["vault" "bank"] is invalid for the target audiences`)
	if status := s.reviewToken(forVault, "shop", "vault"); !status.Authenticated || fmt.Sprint(status.Audiences) != "[vault]" {
		t.Errorf("the review says %+v", status)
	}
	if s.reviewToken(token, "vault").Authenticated {
		t.Error("a token for the API passed for one for another")
	}

	parts, encode := strings.Split(token, "."), base64.RawURLEncoding.EncodeToString
	s.refusesToken(parts[0]+"."+strings.Split(s.tokenOf("app", ""), ".")[1]+"."+parts[2], "not signed by a known key")
	s.refusesToken(encode([]byte(`{"alg":"none"}`))+"."+parts[1]+".", "invalid bearer token")
	s.refusesToken(startOn(t, newBackend(t)).withAppAccount().tokenOf("app", ""), "not signed by a known key")
	s.refusesToken(strings.Repeat("a", 100_000), "invalid bearer token")

	s.letPass(11 * time.Minute)
	s.knows(s.bearerOf(token), appUser)
	s.letPass(time.Second)
	s.refusesToken(token, "[invalid bearer token, service account token has expired]")
}

func TestTokenRequestIsChecked(t *testing.T) {
	s := start(t, "--service-account-max-token-expiration=2h").withAppAccount()
	s.createYAML(inDefault+"serviceaccounts", "{metadata: {name: other}}")
	ask := func(code int, text, account, body string) reply {
		t.Helper()
		return s.expect(code, text, "POST", inDefault+"serviceaccounts/"+account+"/token", body, "Content-Type", asYAML)
	}
	ask(201, `"audiences":["`+clusterIssuer+`"],"expirationSeconds":3600`, "app", "{}")
	ask(404, `serviceaccounts \"nobody\" not found`, "nobody", "{}")
	ask(422, "must match the service account name", "app", "{metadata: {name: other}}")
	ask(409, "does not match the UID of the service account", "app", "{metadata: {uid: x}}")
	ask(422, "less than 10 minutes", "app", "{spec: {expirationSeconds: 599}}")
	ask(422, "larger than 2^32 seconds", "app", "{spec: {expirationSeconds: 5000000000}}")
	ask(400, "cannot bind token to object of type /v1, Kind=ConfigMap", "app", "{spec: {"+boundTo("ConfigMap")+"}}")
	ask(400, "pod running with different serviceaccount name", "other", "{spec: {"+boundTo("Pod")+"}}")
	ask(404, `secrets \"none\" not found`, "app", "{spec: {boundObjectRef: {kind: Secret, name: none}}}")
	ask(409, "does not match the UID in record", "app", "{spec: {boundObjectRef: {kind: Secret, name: anchor, uid: x}}}")
	if long := ask(201, `"expirationTimestamp":"2030-01-01T02:00:00Z"`, "app", "{spec: {expirationSeconds: 9000}}"); !strings.Contains(long.header.Get("Warning"), "shortened to 7200") {
		t.Errorf("warned %q", long.header["Warning"])
	}

	s.createYAML("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies", `{metadata: {name: short}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts/token]}]},
		validations: [{expression: "object.spec.expirationSeconds < 1000", messageExpression: "request.kind.kind + ' of ' + request.name + ' is too long'"}]}}`)
	s.createYAML("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings", "{metadata: {name: short}, spec: {policyName: short, validationActions: [Deny]}}")
	ask(422, "TokenRequest of app is too long", "app", "{}")
	ask(201, `"token":"ey`, "app", "{spec: {expirationSeconds: 600}}")
}

func TestTokenKeysAndIssuersCanBeChosenAndRotated(t *testing.T) {
	t.Parallel()
	oldKey := credentialFile(t, must(keyutil.MarshalPrivateKeyToPEM(must(rsa.GenerateKey(rand.Reader, 2048)))))
	// With one seed, both clusters give their accounts the same UID.
	old := startOn(t, newBackend(t), "--service-account-signing-key-file="+oldKey, "--service-account-issuer=https://old.test", "--api-audiences=api").withAppAccount()
	s := startOn(t, newBackend(t), "--service-account-key-file="+oldKey, "--api-audiences=api",
		"--service-account-issuer=https://new.test", "--service-account-issuer=https://old.test").withAppAccount()
	s.knows(s.bearerOf(old.tokenOf("app", "")), appUser)
	old.refusesToken(s.tokenOf("app", ""), "invalid bearer token")

	s.expect(200, `["ES256","RS256"],"issuer":"https://new.test","jwks_uri":"`+s.config.Host+`/openid/v1/jwks"`, "GET", "/.well-known/openid-configuration", "")
	published := s.as(auth.KeyPair{}).expect(200, `"keys"`, "GET", "/openid/v1/jwks", "", "Authorization", "Bearer "+s.tokenOf("app", ""))
	var set jose.JSONWebKeySet
	if err := json.Unmarshal([]byte(published.body), &set); err != nil || strings.Contains(published.body, `"d"`) {
		t.Fatalf("published %s: %v", published.body, err)
	}
	for _, token := range []string{s.tokenOf("app", ""), old.tokenOf("app", "")} {
		if err := must(jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.ES256, jose.RS256})).Claims(set); err != nil {
			t.Errorf("an outsider cannot verify a token: %v", err)
		}
	}

	junk := credentialFile(t, "junk\n")
	for _, flag := range []string{"--service-account-signing-key-file", "--service-account-key-file", "--client-ca-file", "--token-auth-file"} {
		refusesToStart(t, flag, junk, "")
	}
	refusesToStart(t, "--service-account-max-token-expiration", "1m0s", "choose from 1h")
}

func TestTokenInASecretLastsAsLongAsTheSecret(t *testing.T) {
	s := startWhole(t)
	s.createYAML(inDefault+"serviceaccounts", "{metadata: {name: app}}")
	s.letPass(0)
	s.expect(200, `"items":[]`, "GET", inDefault+"secrets", "")
	fill := func() string {
		s.createYAML(inDefault+"secrets", "{type: kubernetes.io/service-account-token, metadata: {name: lasting, annotations: {kubernetes.io/service-account.name: app}}}")
		s.letPass(0)
		data := must(s.CoreV1().Secrets("default").Get(t.Context(), "lasting", metav1.GetOptions{})).Data
		if string(data["ca.crt"]) != string(s.authority.Certificate) || string(data["namespace"]) != "default" {
			t.Errorf("the Secret holds %q", data)
		}
		return string(data["token"])
	}
	token := fill()
	s.letPass(3 * 365 * 24 * time.Hour)
	s.knows(s.bearerOf(token), appUser)
	s.expect(200, `"kubernetes.io/legacy-token-last-used":"2032-12-31"`, "GET", inDefault+"secrets/lasting", "")
	s.expect(200, "", "PATCH", inDefault+"secrets/lasting", `{"metadata": {"labels": {"kubernetes.io/legacy-token-invalid-since": "2032-12-31"}}}`, "Content-Type", mergePatch)
	s.refusesToken(token, "marked invalid")
	s.expect(200, "", "DELETE", inDefault+"secrets/lasting", "")
	next := fill()
	s.refusesToken(token, "invalidated")
	s.knows(s.bearerOf(next), appUser)
	s.expect(200, "", "DELETE", inDefault+"serviceaccounts/app", "")
	s.refusesToken(next, "invalidated")
}

func TestTokenForBootstrapping(t *testing.T) {
	s := start(t)
	const password, usable = "0123456789abcdef", `usage-bootstrap-authentication: "true", `
	create := func(id, more string) string {
		s.createYAML("/api/v1/namespaces/kube-system/secrets", fmt.Sprintf(
			"{type: bootstrap.kubernetes.io/token, metadata: {name: bootstrap-token-%s}, stringData: {token-id: %[1]s, token-secret: %q, %s}}", id, password, more))
		return id + "." + password
	}
	token := create("abcdef", usable+`expiration: "2030-01-01T01:00:00Z", auth-extra-groups: "system:bootstrappers:workers"`)
	s.knows(s.bearerOf(token), "system:bootstrap:abcdef [system:bootstrappers system:bootstrappers:workers system:authenticated]")
	for _, bad := range []string{
		"abcdef.ffffffffffffffff", "absent." + password, create("unused", ""),
		create("greedy", usable+`auth-extra-groups: "system:masters"`), create("vaguer", usable+"expiration: soon"),
	} {
		s.refusesToken(bad, "invalid bearer token")
	}
	s.letPass(time.Hour)
	s.refusesToken(token, "invalid bearer token")
}

func TestTokenFromAFile(t *testing.T) {
	s := start(t, "--token-auth-file="+credentialFile(t, "\ufeffsesame,ali,7,\"dev,qa\"\r\n\r\n# more\r\nother,bo,8\r\n,,,\r\nspaced, cy, 9, \"dev, qa\",\r\n"))
	s.knows(s.bearerOf("spaced"), "cy [dev qa system:authenticated]")
	refusesToStart(t, "--token-auth-file", credentialFile(t, "a,ali,7,dev,qa"), "line 1 has more than four columns")
	refusesToStart(t, "--token-auth-file", credentialFile(t, "a,ali,7\na,bo,8"), "line 2 repeats the token of ali")
	s.knows(s.bearerOf("sesame"), "ali [dev qa system:authenticated]")
	s.knows(s.bearerOf("other"), "bo [system:authenticated]")
	s.refusesToken("ali", "invalid bearer token")
}
