package dns

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/internal/testapi"
	"github.com/proa-project/proa/internal/object"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func zoneIn(t *testing.T, path string) zone {
	t.Helper()
	last, err := readJournal(path)
	check(t, err)
	return zone{reader: last, origin: "cluster.local."}
}

func expectIn(t *testing.T, j *journal, asked, want string) {
	t.Helper()
	if reply, _ := answer(zoneIn(t, j.path), nil, question(asked)); summary(reply) != want {
		t.Errorf("%s: got %s, want %s", asked, summary(reply), want)
	}
}

// following returns a journal of the example that has had its first write.
func following(t *testing.T) (*testapi.API, *journal) {
	api, j := exampleAPI(t), &journal{path: filepath.Join(t.TempDir(), "dns")}
	api.Run("journal", func(env *loop.Env) { watchSources(env, j.follow(env)) })
	if _, err := os.Stat(j.path); err == nil {
		t.Error("it was written during the start")
	}
	check(t, api.Clock.Advance(firstWriteDelay))
	return api, j
}

func plainService(name, address string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       corev1.ServiceSpec{ClusterIP: address, Ports: []corev1.ServicePort{{Port: 80}}},
	}
}

func TestAJournalFollowsChangesAndStaysSmall(t *testing.T) {
	api, j := following(t)
	added := api.Write(client.Create(plainService("new", "10.96.0.81")))
	expectIn(t, j, "A new.@", "NOERROR, 10.96.0.81")
	api.Write(client.Delete(added))
	expectIn(t, j, "A new.@", "NXDOMAIN, SOA")

	rewrites := 0
	before, err := os.Stat(j.path)
	check(t, err)
	for i := range 200 {
		slice := client.Get[*discoveryv1.EndpointSlice](api, object.Key{Namespace: "default", Name: "big"}).DeepCopy()
		slice.Endpoints[0].Hostname = new(fmt.Sprint("round-", i))
		api.Write(client.Update(slice))
		after, err := os.Stat(j.path)
		if check(t, err); after.Size() > slack+16<<10 || after.Mode() != 0o600 {
			t.Fatalf("it has %d bytes and the mode %v", after.Size(), after.Mode())
		}
		if !os.SameFile(before, after) {
			rewrites++
		}
		before = after
	}
	if rewrites != 1 {
		t.Errorf("it was written anew %d times", rewrites)
	}
	expectIn(t, j, "A round-199.big.@", "NOERROR, 10.244.1.0")
	expectIn(t, j, "A round-198.big.@", "NXDOMAIN, SOA")
}

func TestAJournalRecoversFromAFailedWrite(t *testing.T) {
	api, j := following(t)
	check(t, os.RemoveAll(filepath.Dir(j.path)))
	api.Write(client.Create(plainService("new", "10.96.0.81")))
	check(t, os.Mkdir(filepath.Dir(j.path), 0o700))
	check(t, api.Clock.Advance(time.Second))
	expectIn(t, j, "A new.@", "NOERROR, 10.96.0.81")
	expectIn(t, j, "A web.@", "NOERROR, 10.96.0.80")
}

func TestAClosedJournalIsLeftAlone(t *testing.T) {
	api, j := following(t)
	check(t, j.close(api))
	api.Write(client.Delete(client.Get[*corev1.Service](api, object.Key{Namespace: "default", Name: "web"})))
	expectIn(t, j, "A web.@", "NOERROR, 10.96.0.80")
}

func TestAJournalMayEndAnywhereInItsLastEntry(t *testing.T) {
	api, j := following(t)
	before, err := os.ReadFile(j.path)
	check(t, err)
	api.Write(client.Create(plainService("new", "10.96.0.81")))
	whole, err := os.ReadFile(j.path)
	check(t, err)
	for size := len(whole) - 1; size >= len(before); size-- {
		check(t, os.Truncate(j.path, int64(size)))
		expectIn(t, j, "A new.@", "NXDOMAIN, SOA")
		expectIn(t, j, "A web.@", "NOERROR, 10.96.0.80")
	}
}

func TestWhatIsNoJournalIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dns")
	for text, want := range map[string]string{
		"": "does not begin", "proa dns 2\n": "does not begin",
		journalHeader + "\x00\x00": "damaged", journalHeader + "\x7a\x00": "damaged", journalHeader + "\x08\x01": "damaged", journalHeader + "\x0a\x01\xff": "damaged",
	} {
		check(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := readJournal(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
