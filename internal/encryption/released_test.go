package encryption

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/store/disk"
)

// The file has one Secret for each provider, as the first release sealed it. It may never change.
func TestWhatAnEarlierReleaseSealedOpens(t *testing.T) {
	var sealed map[string][]byte
	must(0, json.Unmarshal(must(os.ReadFile("testdata/sealed-1.json")), &sealed))
	_, kms := new(vault).serve(t)
	for kind, opener := range map[string]string{
		"aescbc": provider("aescbc", "a"), "aesgcm": provider("aesgcm", "a"), "secretbox": provider("secretbox", "a"), "kms": kms,
	} {
		s := newSite(t)
		raw := must(disk.Open(filepath.Join(s.dir, "db")))
		s.store = must(store.Open(raw, store.Config{}))
		must(0, raw.Commit(t.Context(), []store.Txn{{Guard: store.Guard{Key: "/registry/secrets/n/" + kind}, Value: sealed[kind]}})[0])
		must(0, s.restart(forSecrets(opener)))
		if got := s.store.Table(secrets).Get(object.Key{Namespace: "n", Name: kind}).Object().(*corev1.Secret); got.StringData["k"] != secretValue {
			t.Errorf("%s opens as %v", kind, got)
		}
	}
}
