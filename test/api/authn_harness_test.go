package api

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/settings"
	"github.com/proa-project/proa/internal/store"
)

const (
	clusterIssuer = "https://kubernetes.default.svc.cluster.local"
	inDefault     = "/api/v1/namespaces/default/"
	asYAML        = "application/yaml"
)

// caller returns whom the server takes the caller for, or nil after a 401.
func (s *server) caller(headers ...string) *authenticationv1.UserInfo {
	s.t.Helper()
	r := s.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}", headers...)
	if r.code == http.StatusUnauthorized {
		return nil
	}
	var review authenticationv1.SelfSubjectReview
	if err := json.Unmarshal([]byte(r.body), &review); err != nil || r.code != http.StatusCreated {
		s.t.Fatalf("asking who the caller is: %d %s", r.code, r.body)
	}
	return &review.Status.UserInfo
}

func (s *server) bearerOf(token string) *authenticationv1.UserInfo {
	s.t.Helper()
	stranger := s.as(auth.KeyPair{})
	defer stranger.http.CloseIdleConnections()
	return stranger.caller("Authorization", "Bearer "+token)
}

// knows checks a user's name and groups. An empty want stands for a 401.
func (s *server) knows(user *authenticationv1.UserInfo, want string) {
	s.t.Helper()
	var got string
	if user != nil {
		got = fmt.Sprint(user.Username, " ", user.Groups)
	}
	if got != want {
		s.t.Fatalf("the caller is %q, want %q", got, want)
	}
}

// refusesToken checks for a 401, and for the reason that a review gives.
func (s *server) refusesToken(token, reason string) {
	s.t.Helper()
	s.knows(s.bearerOf(token), "")
	if status := s.reviewToken(token); status.Authenticated || !strings.Contains(status.Error, reason) {
		s.t.Errorf("the review says %+v, want %q", status, reason)
	}
}

func (s *server) reviewToken(token string, audiences ...string) authenticationv1.TokenReviewStatus {
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: audiences}}
	return must(s.AuthenticationV1().TokenReviews().Create(s.t.Context(), review, metav1.CreateOptions{})).Status
}

func (s *server) createYAML(path, manifest string) reply {
	s.t.Helper()
	return s.expect(http.StatusCreated, "", "POST", path, manifest, "Content-Type", asYAML)
}

// tokenOf asks for a token of an account in the default namespace.
func (s *server) tokenOf(account, spec string) string {
	s.t.Helper()
	var issued authenticationv1.TokenRequest
	_ = json.Unmarshal([]byte(s.createYAML(inDefault+"serviceaccounts/"+account+"/token", "{spec: {"+spec+"}}").body), &issued)
	return issued.Status.Token
}

func payloadOf(token string) string {
	return string(must(base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])))
}

func (s *server) letPass(d time.Duration) {
	s.t.Helper()
	if err := s.clock.Advance(d); err != nil {
		s.t.Fatal(err)
	}
}

// skewWallClock returns what sets how far ahead the clock of certificates runs.
func (s *server) skewWallClock() func(time.Duration) {
	var ahead atomic.Int64
	s.authority.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	return func(d time.Duration) { ahead.Store(int64(d)) }
}

func credentialFile[Text string | []byte](t *testing.T, content Text) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// refusesToStart checks that a flag stops the start, with an error that holds its value and some text.
func refusesToStart(t *testing.T, flag, value, text string) {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	started, err := cluster.Start(t.Context(), cluster.Config{
		Loop: loop.NewVirtual(1, time.Now(), log).Loop, Backend: store.Memory(), Authority: must(auth.NewAuthority()),
		Log: log, Disable: cluster.Parts, Settings: must(settings.Parse([]string{flag + "=" + value})),
	})
	if err == nil {
		_ = started.Close()
	}
	if got := fmt.Sprint(err); !strings.Contains(got, flag) || !strings.Contains(got, value) || !strings.Contains(got, text) {
		t.Errorf("with %s=%s the start gave %q, want %q", flag, value, got, text)
	}
}
