package configfile

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const sample = "apiVersion: v1\nkind: Sample\nkeys:\n- name: 2030-01-01\n  used: yes\n"

func saved(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func inUTF16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestAFileIsReadAsSavedOrRefusedWithItsMistake(t *testing.T) {
	const read = "[{2030-01-01 true}] <nil>"
	const escaped, unescaped = `{"apiVersion": "v1", "kind": "Sample", "keys": [{"name": "a\/\ud83d\ude00"}]}`, "[{a/😀 false}] <nil>"
	for content, want := range map[string]string{
		sample: read,
		"\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"): read,
		inUTF16(sample): read,
		"---\n# a licence\n---\n" + sample + "---\n":                                             read,
		`{"apiVersion": "v1", "kind": "Sample", "keys": [{"name": "2030-01-01", "used": true}]}`: read,

		escaped:            unescaped,
		"\ufeff" + escaped: unescaped,
		inUTF16(escaped):   unescaped,
		`{"apiVersion": "v1", "kind": "Sample", "keys": [], "keys": []}`: `duplicate field "keys"`,

		"":                              "kind: Unsupported value",
		"kind: Other\nkeys: 1":          "kind: Unsupported value",
		"kind: Sample":                  "apiVersion: Unsupported value",
		sample + "---\n" + sample:       "line 6 begins a second document",
		sample + "  Name: b\n":          `unknown field "keys[0].Name"`,
		sample + "  name: b\n":          `line 6: mapping key "name" already defined`,
		sample + "- name: [b]\n":        "keys.name",
		"---\n---\n" + sample + "\t- x": "line ",
	} {
		var file struct {
			metav1.TypeMeta `json:",inline"`
			Keys            []struct {
				Name string `json:"name"`
				Used bool   `json:"used"`
			} `json:"keys"`
		}
		err := Read(saved(t, content), &file, "Sample", "v1")
		if got := fmt.Sprint(file.Keys, " ", err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", content, got, want)
		}
	}
}

func TestTextLosesItsByteOrderMark(t *testing.T) {
	for _, content := range []string{"é,1", "\ufeffé,1", inUTF16("é,1")} {
		if text, err := Text(saved(t, content)); string(text) != "é,1" {
			t.Errorf("%q: got %q, %v", content, text, err)
		}
	}
}

func TestAWebhookIsNotFollowedElsewhere(t *testing.T) {
	server := httptest.NewServer(http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect))
	defer server.Close()
	hook, err := ReadWebhook(saved(t, fmt.Sprintf(
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL)), time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	defer hook.Close()
	response, err := hook.Post(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	if _ = response.Body.Close(); response.StatusCode != http.StatusTemporaryRedirect {
		t.Error(response.Status)
	}
}

func TestFlagsComeFromAFile(t *testing.T) {
	const settings, read = "# a comment\nport: 1\nname: 007\nlist: [a, b]\n", "1 given [a b] <nil>"
	for content, want := range map[string]string{
		settings: read,
		"\ufeff---\r\n" + strings.ReplaceAll(settings, "\n", "\r\n"): read,
		inUTF16(settings):          read,
		settings + "anothers: x\n": read,
		"port: 1\nlist: a,b":       read,
		"# nothing yet\n":          "0 given [] <nil>",
		settings + "prot: 2":       `line 5: there is no setting "prot": did you mean port?`,
		"--port: 2":                "did you mean port?",
		settings + "port: 2":       `line 5: mapping key "port" already defined`,
		"port: many":               `line 1: invalid argument "many"`,
		"port: [1, 2]":             "line 1: port needs a plain value",
		"\nport:":                  "line 2: port needs a plain value",
		"port=1":                   "line 1: write each setting as",
	} {
		flags, spare := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
		port, name, list := flags.Int("port", 0, ""), flags.String("name", "", ""), flags.StringSlice("list", nil, "")
		spare.String("anothers", "", "")
		err := errors.Join(flags.Set("name", "given"), SetFlags(saved(t, content), flags, spare))
		if got := fmt.Sprint(*port, " ", *name, " ", *list, " ", err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", content, got, want)
		}
	}
}
