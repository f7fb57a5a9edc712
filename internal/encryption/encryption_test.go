package encryption

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/store/disk"
)

const (
	header      = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n"
	secretValue = "a value that must not be found"
)

var secrets = corev1.Resource("secrets")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// provider has a key for each name, whose secret is that letter 32 times.
func provider(kind string, names ...string) string {
	var keys []string
	for _, name := range names {
		keys = append(keys, fmt.Sprintf("{name: %s, secret: %s}", name, base64.StdEncoding.EncodeToString([]byte(strings.Repeat(name, 32)))))
	}
	return fmt.Sprintf("{%s: {keys: [%s]}}", kind, strings.Join(keys, ", "))
}

func forSecrets(providers ...string) string {
	return header + "resources: [{resources: [secrets], providers: [" + strings.Join(providers, ", ") + "]}]\n"
}

type codec struct{}

func (codec) Append(buf []byte, obj object.Object) ([]byte, error) {
	data, err := json.Marshal(obj)
	return append(buf, data...), err
}

func (codec) Decode(data []byte) (object.Object, error) {
	obj := &corev1.Secret{}
	return obj, json.Unmarshal(data, obj)
}

// site is a store's file with the configuration beside it.
type site struct {
	t       *testing.T
	dir     string
	reload  bool
	log     lines
	backend *Backend
	store   *store.Store
}

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir(), log: make(lines, 100)}
	t.Cleanup(s.stop)
	return s
}

func (s *site) stop() {
	if s.store != nil {
		_ = s.store.Close()
		s.store = nil
	}
}

func (s *site) save(config string) string {
	path := filepath.Join(s.dir, "config.yaml")
	must(0, os.WriteFile(path+".new", []byte(config), 0o600))
	must(0, os.Rename(path+".new", path))
	return path
}

func (s *site) restart(config string) (err error) {
	s.stop()
	options := Options{reload: s.reload}
	if config != "" {
		options.file = s.save(config)
	}
	if s.backend, err = Wrap(context.Background(), must(disk.Open(filepath.Join(s.dir, "db"))), options, slog.New(slog.NewTextHandler(s.log, nil))); err != nil {
		return err
	}
	collections := []store.Collection{{Resource: secrets, Name: "secrets", Codec: codec{}}}
	if s.store, err = store.Open(s.backend, store.Config{Collections: collections, Now: func() time.Time { return time.Time{} }}); err != nil {
		_ = s.backend.Close()
	}
	return err
}

// put stores the same Secret each time, and reports whether that was a write.
func (s *site) put(name string) (bool, error) {
	key, before := object.Key{Namespace: "n", Name: name}, s.store.Revision()
	err := s.store.Commit(context.Background(), store.Commit{
		Resource: secrets, Key: key, Replaces: s.store.Table(secrets).Get(key),
		Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: name}, StringData: map[string]string{"k": strings.Repeat(secretValue, 1+len(name)*100)}},
	})[0].Err
	return s.store.Revision() != before, err
}

func (s *site) holds(text string) bool {
	return bytes.Contains(must(os.ReadFile(filepath.Join(s.dir, "db"))), []byte(text))
}

func (s *site) fails(config string, words ...string) {
	s.t.Helper()
	err := s.restart(config)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			s.t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}

func TestEachRewriteLeavesNothingOfTheFormBefore(t *testing.T) {
	s, before, last := newSite(t), "", "{identity: {}}"
	for _, step := range []struct{ provider, mark string }{
		{last, secretValue},
		{provider("aescbc", "a"), "k8s:enc:aescbc:v1:a:"},
		{provider("aescbc", "b"), "k8s:enc:aescbc:v1:b:"},
		{provider("aesgcm", "b"), "k8s:enc:aesgcm:v1:b:"},
		{provider("secretbox", "c"), "k8s:enc:secretbox:v1:c:"},
		{last, secretValue},
	} {
		must(0, s.restart(forSecrets(step.provider, last)))
		if s.holds(step.mark) {
			t.Errorf("%s is there before any write", step.mark)
		}
		for i := range 12 {
			if name := fmt.Sprint(i * 40); !must(s.put(name)) || must(s.put(name)) {
				t.Errorf("%s: the first put must write, and the second must not", step.mark)
			}
		}
		if !s.holds(step.mark) || before != "" && s.holds(before) {
			t.Errorf("want %q in the file, and no %q", step.mark, before)
		}
		must(0, s.restart(forSecrets(step.provider)))
		before, last = step.mark, step.provider
	}
}

func TestWhatWasDeletedBeforeEncryptionIsClearedAtTheStart(t *testing.T) {
	s, key := newSite(t), object.Key{Namespace: "n", Name: "gone"}
	must(0, s.restart(""))
	must(s.put(key.Name))
	must(0, s.store.Commit(t.Context(), store.Commit{Resource: secrets, Key: key, Replaces: s.store.Table(secrets).Get(key)})[0].Err)
	lingered := s.holds(secretValue)
	if must(0, s.restart(forSecrets(provider("aesgcm", "a")))); !lingered || s.holds(secretValue) {
		t.Errorf("in the file before: %v, after: %v", lingered, s.holds(secretValue))
	}
}

func TestAMissingKeyLosesNothing(t *testing.T) {
	s, right := newSite(t), forSecrets(provider("aesgcm", "a"))
	must(0, s.restart(right))
	must(s.put("x"))
	s.fails("", "stored secrets", "/registry/secrets/n/x", `aesgcm key "a"`, "--encryption-provider-config")
	s.fails(forSecrets(provider("aesgcm", "b"), "{identity: {}}"), "stored secrets", `aesgcm key "a"`, "config.yaml")
	s.fails(strings.Replace(forSecrets(provider("aesgcm", "b")), "name: b", "name: a", 1), "stored secrets", `aesgcm key "a"`, "does not decrypt")
	if must(0, s.restart(right)); must(s.put("x")) {
		t.Error("the Secret has changed")
	}

	s = newSite(t)
	must(0, s.restart(""))
	must(s.put("x"))
	s.fails(right, "stored secrets", "identity")
}

func TestAReloadKeepsEveryKeyInUse(t *testing.T) {
	s := newSite(t)
	s.reload = true
	must(0, s.restart(forSecrets(provider("aesgcm", "a"))))
	must(s.put("x"))
	change := func(config, said string) {
		s.save(config)
		for !strings.Contains(<-s.log, said) {
			continue
		}
	}
	change(forSecrets(provider("aesgcm", "b")), "1 stored secrets still need")
	change("nonsense", "cannot unmarshal")
	change(forSecrets(provider("aesgcm", "b", "a")), "reloaded")
	if !must(s.put("x")) || !s.holds("aesgcm:v1:b:") {
		t.Error("the new key is not in use")
	}
	change(forSecrets(provider("aesgcm", "b")), "reloaded")
}

func TestWildcards(t *testing.T) {
	c := must(parse([]byte("\ufeff# saved on Windows\r\n---\r\n" + strings.ReplaceAll(header+`resources:
- {resources: [events, open.example.com], providers: [{identity: {}}]}
- {resources: ["*.", "*.example.com"], providers: [`+provider("aescbc", "a")+`]} # a comment
- {resources: ["*.*"], providers: [`+provider("aescbc", "b")+`]}
`, "\n", "\r\n"))))
	for resource, want := range map[object.Resource]string{
		corev1.Resource("events"): "", {Group: "example.com", Resource: "open"}: "",
		secrets: "k8s:enc:aescbc:v1:a:", {Group: "example.com", Resource: "vaults"}: "k8s:enc:aescbc:v1:a:",
		{Group: "apps", Resource: "deployments"}: "k8s:enc:aescbc:v1:b:",
	} {
		if got := c.keysOf(resource)[0].prefix(); got != want || c.protects(resource) != (want != "") {
			t.Errorf("%s is written with %q, want %q", resource, got, want)
		}
	}
}

func TestABadFileIsNamedWithItsField(t *testing.T) {
	named := func(names string) string {
		return header + "resources: [{resources: [" + names + "], providers: [{identity: {}}]}]"
	}
	s := newSite(t)
	for config, want := range map[string]string{
		"# nothing":                    "kind: Unsupported value",
		header:                         "resources: Required",
		named("secret"):                "the core group has no such resource",
		named("secrets, deployments"):  "resources[0].resources[1]",
		named("Secrets"):               "resources[0].resources[0]",
		named(`"*"`):                   "resources[0].resources[0]",
		named(`"*.*", secrets`):        `resources[0].resources[1]: Invalid value: "secrets": the earlier "*.*"`,
		forSecrets():                   "resources[0].providers: Required",
		forSecrets("{}"):               "resources[0].providers[0]: Required value: exactly one",
		forSecrets("{aesccb: {}}"):     `unknown field "resources[0].providers[0].aesccb"`,
		forSecrets("{aescbc: {}}"):     "providers[0].aescbc.keys: Required",
		forSecrets("{kms: {name: a}}"): "providers[0].kms.apiVersion",
		forSecrets("{kms: {apiVersion: v2, name: a, endpoint: /socket}}"): "providers[0].kms.endpoint",
		forSecrets("{aesgcm: {keys: [{name: a, secret: 'hunter2!'}]}}"):   "keys[0].secret: Invalid value: it must be in base64",
		forSecrets("{secretbox: {keys: [{name: a, secret: YWJj}]}}"):      "keys[0].secret: Invalid value: it has 3 bytes and must have 32",
	} {
		s.fails(config, "config.yaml: ", want)
	}
}
