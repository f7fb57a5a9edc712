package api

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/proa-project/proa/internal/auth"
)

const clientUsages = "digital signature,client auth"

func nodeSubject(name string) pkix.Name {
	return pkix.Name{CommonName: "system:node:" + name, Organization: []string{auth.GroupNodes}}
}

// askSigner returns the key of the request that it makes.
func (s *server) askSigner(name, signer, usages string, template x509.CertificateRequest) []byte {
	key, encoded, _ := auth.NewKey()
	request := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: certificatesv1.CertificateSigningRequestSpec{
		SignerName: signer, ExpirationSeconds: new(int32(3600)),
		Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: must(x509.CreateCertificateRequest(rand.Reader, &template, key))}),
	}}
	for usage := range strings.SplitSeq(usages, ",") {
		request.Spec.Usages = append(request.Spec.Usages, certificatesv1.KeyUsage(usage))
	}
	must(s.CertificatesV1().CertificateSigningRequests().Create(s.t.Context(), request, metav1.CreateOptions{}))
	return encoded
}

func (s *server) signingStatus(name string) certificatesv1.CertificateSigningRequestStatus {
	s.letPass(0)
	return must(s.CertificatesV1().CertificateSigningRequests().Get(s.t.Context(), name, metav1.GetOptions{})).Status
}

func (s *server) ruleOnSigning(name, verdict string) certificatesv1.CertificateSigningRequestStatus {
	s.expect(200, "", "PATCH", "/apis/certificates.k8s.io/v1/certificatesigningrequests/"+name+"/approval",
		`{"status": {"conditions": [{"type": "`+verdict+`", "status": "True"}]}}`, "Content-Type", mergePatch)
	return s.signingStatus(name)
}

func (s *server) bindGroup(role, group string) {
	s.createYAML("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
		fmt.Sprintf("{metadata: {generateName: test-}, roleRef: {kind: ClusterRole, name: %q}, subjects: [{kind: Group, name: %q}]}", role, group))
}

// With TestTokenFromAFile and TestOIDCMapsClaims:
// covers: access.users
func TestCertificateFromTheSignerMakesAUserUntilItExpires(t *testing.T) {
	s := startWhole(t)
	skew := s.skewWallClock()
	isAuthority := pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, 19}, Critical: true, Value: must(asn1.Marshal(struct{ IsCA bool }{true}))}
	key := s.askSigner("erin", certificatesv1.KubeAPIServerClientSignerName, clientUsages, x509.CertificateRequest{
		Subject: pkix.Name{CommonName: "erin", Organization: []string{"qa"}}, ExtraExtensions: []pkix.Extension{isAuthority},
	})
	if status := s.signingStatus("erin"); len(status.Certificate)+len(status.Conditions) > 0 {
		t.Fatalf("before any approval: %+v", status)
	}
	issued := s.ruleOnSigning("erin", "Approved").Certificate
	leaf := must(cert.ParseCertsPEM(issued))[0]
	if leaf.IsCA || leaf.NotAfter.Sub(leaf.NotBefore) != 65*time.Minute {
		t.Errorf("it lasts from %v to %v, and is an authority: %v", leaf.NotBefore, leaf.NotAfter, leaf.IsCA)
	}
	erin := s.as(auth.KeyPair{Certificate: issued, Key: key})
	s.knows(erin.caller(), "erin [qa system:authenticated]")
	if got, want := fmt.Sprint(erin.caller().Extra["authentication.kubernetes.io/credential-id"]), fmt.Sprintf("[X509SHA256=%x]", sha256.Sum256(leaf.Raw)); got != want {
		t.Errorf("the credential is %s, want %s", got, want)
	}
	erin.expect(403, "", "GET", configMaps, "")
	s.bindGroup("view", "qa")
	s.letPass(time.Hour)
	s.expect(404, "", "GET", "/apis/certificates.k8s.io/v1/certificatesigningrequests/erin", "")
	erin.expect(200, "", "GET", configMaps, "")
	skew(61 * time.Minute)
	s.knows(erin.caller(), "") // on the connection that it had
}

func TestCertificateSignersHaveRules(t *testing.T) {
	s := startWhole(t)
	const client, kubelet, serving = certificatesv1.KubeAPIServerClientSignerName, certificatesv1.KubeAPIServerClientKubeletSignerName, certificatesv1.KubeletServingSignerName
	person, named := x509.CertificateRequest{Subject: pkix.Name{CommonName: "erin"}}, x509.CertificateRequest{Subject: nodeSubject("n"), DNSNames: []string{"n.test"}}
	for i, c := range []struct {
		signer, usages string
		asks           x509.CertificateRequest
		verdict, want  string
	}{
		{client, "client auth", person, "Approved", "issued"},
		{client, "client auth", person, "Denied", ""},
		{"example.com/other", "client auth", person, "Approved", ""},
		{client, "digital signature", person, "Approved", "missing required usage for client certificate: client auth"},
		{client, "client auth,cert sign", person, "Approved", "invalid usage for client certificate: cert sign"},
		{kubelet, clientUsages, person, "Approved", "subject organization is not system:nodes"},
		{kubelet, clientUsages, x509.CertificateRequest{Subject: pkix.Name{CommonName: "n", Organization: []string{auth.GroupNodes}}}, "Approved", "subject common name does not begin with system:node:"},
		{kubelet, clientUsages, named, "Approved", "DNS subjectAltNames are not allowed"},
		{kubelet, "client auth", x509.CertificateRequest{Subject: nodeSubject("n")}, "Approved", "usages did not match [client auth digital signature key encipherment]"},
		{serving, "server auth,digital signature", x509.CertificateRequest{Subject: nodeSubject("n")}, "Approved", "DNS or IP subjectAltName is required"},
		{serving, clientUsages, named, "Approved", "usages did not match [digital signature key encipherment server auth]"},
		{serving, "server auth,digital signature,key encipherment", named, "Approved", "issued"},
	} {
		s.askSigner(fmt.Sprint("r", i), c.signer, c.usages, c.asks)
		status := s.ruleOnSigning(fmt.Sprint("r", i), c.verdict)
		got := status.Conditions[len(status.Conditions)-1].Message
		if len(status.Certificate) > 0 {
			got += "issued"
		}
		if got != c.want {
			t.Errorf("%s for %s: got %q, want %q", c.signer, c.usages, got, c.want)
		}
		if c.signer == serving && got == "issued" {
			if _, err := must(cert.ParseCertsPEM(status.Certificate))[0].Verify(x509.VerifyOptions{DNSName: "n.test", Roots: must(cert.NewPoolFromBytes(s.authority.Certificate))}); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestCertificatesOfNodesAreApprovedByRight(t *testing.T) {
	s := startWhole(t)
	const signer, role = certificatesv1.KubeAPIServerClientKubeletSignerName, "system:certificates.k8s.io:certificatesigningrequests:"
	approval := func(name, want string) []byte {
		t.Helper()
		status := s.signingStatus(name)
		if got := fmt.Sprint(status.Conditions); !strings.Contains(got, want) || (want == "[]") != (status.Certificate == nil) {
			t.Fatalf("%s has %s, want %s", name, got, want)
		}
		return status.Certificate
	}
	s.bindGroup("system:node-bootstrapper", "joiners")
	key := s.as(must(s.authority.IssueClient("joiner", "joiners"))).askSigner("join", signer, clientUsages, x509.CertificateRequest{Subject: nodeSubject("n")})
	approval("join", "[]")
	s.bindGroup(role+"nodeclient", "joiners")
	s.letPass(time.Second)
	agent := s.as(auth.KeyPair{Certificate: approval("join", "Auto approving kubelet client"), Key: key})
	s.knows(agent.caller(), "system:node:n [system:nodes system:authenticated]")

	s.bindGroup(role+"selfnodeclient", auth.GroupNodes)
	agent.askSigner("renew", signer, clientUsages, x509.CertificateRequest{Subject: nodeSubject("n")})
	approval("renew", "Auto approving self kubelet client")
	s.as(must(s.authority.IssueClient("system:node:m", auth.GroupNodes))).askSigner("serve", certificatesv1.KubeletServingSignerName,
		"server auth,digital signature", x509.CertificateRequest{Subject: nodeSubject("m"), DNSNames: []string{"m.test"}})
	approval("serve", "[]")
}

func TestCertificateOfAnotherAuthorityCountsIfNamed(t *testing.T) {
	other := must(auth.NewAuthority())
	s := start(t, "--client-ca-file="+credentialFile(t, string(other.Certificate)+string(other.Key)))
	s.knows(s.as(must(other.IssueClient("guest"))).caller(), "guest [system:authenticated]")
	s.knows(s.caller(), "admin [system:masters system:authenticated]")
	s.letPass(0)
	published := must(s.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{}))
	if got := published.Data["client-ca-file"]; got != string(s.authority.Certificate)+string(other.Certificate) {
		t.Errorf("aggregated servers are told to trust %s", got)
	}
}

func TestCertificateOfTheFrontProxyAloneSpeaksForOthers(t *testing.T) {
	s := start(t)
	claims := []string{"X-Remote-User", "kim", "X-Remote-Uid", "7", "X-Remote-Group", "ops", "X-Remote-Extra-Example.com%2Fscope", "all"}
	proxy := s.as(must(s.cluster.FrontProxy.IssueClient(auth.ProxyName)))
	kim := proxy.caller(claims...)
	if s.knows(kim, "kim [ops system:authenticated]"); kim.UID != "7" || fmt.Sprint(kim.Extra) != "map[example.com/scope:[all]]" {
		t.Errorf("the caller is %+v", kim)
	}
	s.knows(proxy.caller(), "")
	s.knows(s.as(must(s.cluster.FrontProxy.IssueClient("another"))).caller(claims...), "")
	s.knows(s.as(must(s.authority.IssueClient(auth.ProxyName))).caller(claims...), auth.ProxyName+" [system:authenticated]")
	if r := s.as(auth.KeyPair{}).send("GET", "/apis", "", claims...); r.code == 200 || strings.Contains(r.body, "kim") {
		t.Errorf("without a certificate: %d %s", r.code, r.body)
	}
}

func TestCertificateOfTheServerIsRenewedWhileItRuns(t *testing.T) {
	s := start(t)
	skew := s.skewWallClock()
	var serials []string
	for _, days := range []time.Duration{0, 200, 400, 800} {
		skew(days * 24 * time.Hour)
		connection, err := tls.Dial("tcp", strings.TrimPrefix(s.config.Host, "https://"), &tls.Config{
			RootCAs: must(cert.NewPoolFromBytes(s.authority.Certificate)), ServerName: "kubernetes.default.svc", Time: s.authority.Now,
		})
		if err != nil {
			t.Fatalf("after %d days: %v", days, err)
		}
		serials = append(serials, connection.ConnectionState().PeerCertificates[0].SerialNumber.String())
		_ = connection.Close()
	}
	if serials[0] != serials[1] {
		t.Error("a young certificate was replaced")
	}
}
