package proa_test

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/proa-project/proa"
)

const (
	password = "correct-horse-battery-staple-1"
	identity = "{identity: {}}"
	aesKey   = "{aesgcm: {keys: [{name: one, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}}"
)

var encodedPassword = base64.StdEncoding.EncodeToString([]byte(password))

// vault is a cluster's data directory, and the cluster if it runs.
type vault struct {
	*testing.T
	dir     string
	cluster *proa.Cluster
	core    typedcorev1.CoreV1Interface
	secrets typedcorev1.SecretInterface
}

func (v *vault) check(_ any, err error) {
	if v.Helper(); err != nil {
		v.Fatal(err)
	}
}

func (v *vault) saved(content string) string {
	path := filepath.Join(v.TempDir(), "file.yaml")
	v.check(nil, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (v *vault) encrypting(providers string) string {
	return "--encryption-provider-config=" + v.saved(`apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [secrets], providers: [`+providers+`]}]`)
}

func (v *vault) restart(flags ...string) (err error) {
	if v.cluster != nil {
		v.check(nil, v.cluster.Close())
	}
	if v.cluster, err = proa.Start(v.Context(), proa.Options{DataDir: v.dir, APIServerFlags: flags}); err != nil {
		return err
	}
	started := v.cluster
	v.Cleanup(func() { _ = started.Close() })
	v.core = kubernetes.NewForConfigOrDie(started.RESTConfig()).CoreV1()
	v.secrets = v.core.Secrets("default")
	return nil
}

// leaks returns the files that hold the password, as it is or in base64.
func (v *vault) leaks() (files []string) {
	v.check(nil, filepath.WalkDir(v.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(password)) || bytes.Contains(content, []byte(encodedPassword)) {
			files = append(files, entry.Name())
		}
		return err
	}))
	return files
}

func (v *vault) create(name string) {
	v.check(v.secrets.Create(v.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: `{"data":{"k":"` + encodedPassword + `"}}`}},
		StringData: map[string]string{"k": password},
	}, metav1.CreateOptions{}))
}

func (v *vault) replaceAll() {
	list, err := v.secrets.List(v.Context(), metav1.ListOptions{})
	v.check(nil, err)
	for _, secret := range list.Items {
		if string(secret.Data["k"]) != password {
			v.Errorf("%s has %q", secret.Name, secret.Data)
		}
		v.check(v.secrets.Update(v.Context(), &secret, metav1.UpdateOptions{}))
	}
}

// covers: config.secret-encoding
func TestByDefaultASecretIsOnlyEncoded(t *testing.T) {
	v := &vault{T: t, dir: t.TempDir()}
	v.check(nil, v.restart())
	v.create("a")
	shown, err := v.core.RESTClient().Get().Namespace("default").Resource("secrets").Name("a").SetHeader("Accept", "application/yaml").DoRaw(t.Context())
	if err != nil || !bytes.Contains(shown, []byte("k: "+encodedPassword)) || len(v.leaks()) != 1 {
		t.Errorf("want base64 in YAML and plain text in the store; got %v, %v and\n%s", err, v.leaks(), shown)
	}
}

// covers: config.encryption-at-rest
func TestAnEncryptedSecretIsInNoFile(t *testing.T) {
	v := &vault{T: t, dir: t.TempDir()}
	v.check(nil, v.restart(v.encrypting(identity+", "+aesKey)))
	if v.create("old"); len(v.leaks()) == 0 {
		t.Error("with identity first, nothing is to be encrypted")
	}

	log := filepath.Join(v.dir, "audit.log")
	policy := v.saved("{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: RequestResponse}]}")
	v.check(nil, v.restart(v.encrypting(aesKey+", "+identity), "--audit-log-path="+log, "--audit-policy-file="+policy))
	if len(v.leaks()) == 0 {
		t.Error("an object is to stay as it is until it is rewritten")
	}
	v.replaceAll()
	if files := v.leaks(); len(files) > 0 {
		t.Errorf("after a replace, the value is in %v", files)
	}

	v.create("new")
	v.check(v.secrets.Patch(t.Context(), "new", types.MergePatchType, []byte(`{"stringData": {"other": "`+password+`"}}`), metav1.PatchOptions{}))
	v.check(v.secrets.Patch(t.Context(), "new", types.ApplyPatchType,
		[]byte(`{apiVersion: v1, kind: Secret, metadata: {name: new}, data: {third: `+encodedPassword+`}}`), metav1.PatchOptions{FieldManager: "m"}))
	_, err := v.secrets.Patch(t.Context(), "new", types.MergePatchType, []byte(`{"metadata": {"labels": {"k": "`+password+`!"}}}`), metav1.PatchOptions{})
	if err == nil || !strings.Contains(err.Error(), password) {
		t.Errorf("want an error that quotes the value, got %v", err)
	}
	v.check(v.core.RESTClient().Get().Resource("secrets").SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1").DoRaw(t.Context()))
	v.check(nil, v.secrets.Delete(t.Context(), "old", metav1.DeleteOptions{}))

	if err := v.restart(); err == nil || !strings.Contains(err.Error(), `secrets (/registry/secrets/default/new): it needs the aesgcm key "one"`) {
		t.Fatalf("a start without the key: %v", err)
	}
	if files := v.leaks(); len(files) > 0 {
		t.Errorf("the value is in %v", files)
	}
	if recorded, err := os.ReadFile(log); err != nil || !bytes.Contains(recorded, []byte(`"audit.proa/withheld":"the resource is encrypted at rest"`)) {
		t.Errorf("the audit log does not say what it left out: %v\n%s", err, recorded)
	}
	v.check(nil, v.restart(v.encrypting(aesKey)))
	v.replaceAll()
}
