package images

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

const private = "r.test/team/app:1"

// shelf is a node's images, and a registry that wants one password.
type shelf struct {
	runtime.Meter
	images   []runtime.StoredImage
	password string
	tried    []string
	disk     runtime.Filesystem
}

func (s *shelf) FindImage(_ context.Context, name string) (runtime.Image, bool, error) {
	return runtime.Image{ID: name}, slices.ContainsFunc(s.images, func(i runtime.StoredImage) bool { return i.ID == name }), nil
}

func (s *shelf) PullImage(_ context.Context, name string, credential *runtime.Credential) (runtime.Image, error) {
	var password string
	if credential != nil {
		password = credential.Password
	}
	if s.tried = append(s.tried, password); password != s.password {
		return runtime.Image{}, errors.New("denied")
	}
	s.images = append(s.images, runtime.StoredImage{ID: name, Names: []string{name}, Size: 10})
	return runtime.Image{ID: name}, nil
}

func (s *shelf) ListImages(context.Context) ([]runtime.StoredImage, error) {
	return slices.Clone(s.images), nil
}

func (s *shelf) RemoveImage(_ context.Context, id string) error {
	s.images = slices.DeleteFunc(s.images, func(i runtime.StoredImage) bool { return i.ID == id })
	return nil
}

func (s *shelf) NodeUsage(context.Context) (runtime.NodeUsage, error) {
	return runtime.NodeUsage{ImageDisk: s.disk}, nil
}

func config(scope, password string) string {
	return fmt.Sprintf(`{"auths": {%q: {"username": "ann", "password": %q}}}`, scope, password)
}

func secret(name, text string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Type:       corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(text)},
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhichLoginsSuit(t *testing.T) {
	for pair, want := range map[string]bool{
		"r.test r.test/a": true, "https://r.test/v2/ r.test/a:1": true, "r.test/team r.test/team/a": true, "r.test/team r.test/a": false,
		"*.r.test eu.r.test/a": true, "*.r.test r.test/a": false, "*.test eu.r.test/a": false, "e*.r.test eu.r.test/a": true,
		"r.test r.test:5000/a": false, "r.test:5000 r.test:5000/a": true, "r.test r.test.other.test/a": false,
		"https://index.docker.io/v1/ nginx": true, "docker.io team/a": true, "index.docker.io r.test/a": false,
	} {
		scope, image, _ := strings.Cut(pair, " ")
		ring, _ := fromSecrets([]*corev1.Secret{secret("s", config(scope, "p"))})
		if got := len(ring.suiting(repositoryOf(image))) > 0; got != want {
			t.Errorf("%s: got %v", pair, got)
		}
	}
}

func TestLoginsAreTriedInOrder(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.json")
	check(t, os.WriteFile(file, []byte("\ufeff"+config("r.test", "node")+"\r\n"), 0o600))
	s := &shelf{password: "unknown"}
	k := &Keeper{Runtime: s, CredentialFiles: []string{file + ".absent", file}}
	_, err := k.Pull(t.Context(), private, []*corev1.Secret{
		secret("glob", config("*.test", "glob")), secret("elsewhere", config("other.test", "elsewhere")),
		{Type: corev1.SecretTypeDockercfg, Data: map[string][]byte{corev1.DockerConfigKey: []byte(`{"r.test": {"auth": "YW5uOm9sZDo"}}`)}},
		secret("path", config("r.test/team", "path")), secret("broken", `{"auths": hunter2`),
		{ObjectMeta: metav1.ObjectMeta{Name: "plain"}, Type: corev1.SecretTypeOpaque},
	})
	if want := []string{"path", "old:", "glob", "node"}; !slices.Equal(s.tried, want) {
		t.Errorf("tried %q", s.tried)
	}
	const want = `denied (ignored the Secret "broken": it is not valid JSON in UTF-8, at byte 11; ` +
		`the Secret "plain": its type is Opaque, not kubernetes.io/dockerconfigjson)`
	if fmt.Sprint(err) != want {
		t.Errorf("got %v", err)
	}
}

func TestAnImagePulledWithASecretIsNotForOthers(t *testing.T) {
	s, dir := &shelf{password: "sesame"}, t.TempDir()
	good := secret("good", config("r.test", "sesame"))
	expect := func(who string, want bool, verification string, secrets ...*corev1.Secret) {
		t.Helper()
		k := &Keeper{Runtime: s, Dir: dir, Now: time.Now, Policy: Policy{Verification: verification}}
		if _, found, err := k.Find(t.Context(), private, secrets); found != want || err != nil {
			t.Errorf("%s: found %v, %v", who, found, err)
		}
	}
	k := &Keeper{Runtime: s, Dir: dir, Now: time.Now}
	check(t, k.markPrivate(repositoryOf(private)))
	s.images = []runtime.StoredImage{{ID: private}}
	expect("after a crash within the pull", false, "")
	s.images[0].Pinned = true
	expect("once loaded", true, "")

	_, err := k.Pull(t.Context(), private, []*corev1.Secret{good})
	check(t, err)
	expect("its puller", true, "", good)
	expect("no secret", false, "")
	expect("no secret, unverified", true, neverVerify)
	expect("a wrong secret", false, "", secret("other", config("r.test", "guess")))
	expect("a copy", true, "", secret("copy", config("r.test", "sesame")))
	expect("the copy, rotated", true, "", secret("copy", config("r.test", "new")))
	if data, err := os.ReadFile(k.ledgerPath(repositoryOf(private))); err != nil || strings.Contains(string(data), "sesame") {
		t.Errorf("recorded %s, %v", data, err)
	}

	s.password = ""
	_, err = k.Pull(t.Context(), private, nil)
	check(t, err)
	expect("anyone, once it is public", true, alwaysVerify)
}

func TestPreloadedImages(t *testing.T) {
	for policy, want := range map[string]bool{
		"": true, "NeverVerifyPreloadedImages": true, alwaysVerify: false, neverVerifyAllowlisted + " r.test/team": false,
		neverVerifyAllowlisted + " r.test/*": true, neverVerifyAllowlisted + " r.test/team/app": true,
	} {
		verification, listed, _ := strings.Cut(policy, " ")
		k := &Keeper{
			Runtime: &shelf{images: []runtime.StoredImage{{ID: private}}}, Dir: t.TempDir(), Now: time.Now,
			Policy: Policy{Verification: verification, Allowlist: []string{listed}},
		}
		if _, found, err := k.Find(t.Context(), private, nil); found != want || err != nil {
			t.Errorf("%q: found %v, %v", policy, found, err)
		}
	}
}

func TestCollect(t *testing.T) {
	now := time.Unix(1e9, 0)
	s := &shelf{disk: runtime.Filesystem{Capacity: 100, Available: 50}, images: []runtime.StoredImage{
		{ID: "a", Size: 10}, {ID: "b", Size: 10}, {ID: "c", Size: 10}, {ID: "busy", InUse: true}, {ID: "loaded", Pinned: true},
	}}
	k := &Keeper{Runtime: s, Now: func() time.Time { return now }, Policy: Policy{HighPercent: 85, LowPercent: 80, MinimumAge: 2 * time.Minute, MaximumAge: time.Hour}}
	expect := func(after time.Duration, underPressure bool, want string) {
		t.Helper()
		now = now.Add(after)
		check(t, k.Collect(t.Context(), underPressure))
		var left []string
		for _, image := range s.images {
			left = append(left, image.ID)
		}
		if got := strings.Join(left, " "); got != want {
			t.Fatalf("left %q, want %q", got, want)
		}
	}
	find := func(name string) {
		_, _, err := k.Find(t.Context(), name, nil)
		check(t, err)
	}
	expect(0, false, "a b c busy loaded")
	now = now.Add(time.Minute)
	find("a")
	s.disk.Available = 15
	expect(5*time.Minute, false, "a c busy loaded")

	find("c")
	_, err := k.Pull(t.Context(), "new", nil)
	check(t, err)
	expect(time.Second, true, "c busy loaded new")
	expect(time.Minute, true, "busy loaded new")
	if err := k.Collect(t.Context(), false); !strings.Contains(fmt.Sprint(err), "Attempted to free 5 bytes, but only found 0") {
		t.Errorf("with nothing to remove: %v", err)
	}
	s.disk.Available = 50
	expect(58*time.Minute, false, "busy loaded new")
	expect(2*time.Minute, false, "busy loaded")
}

func TestListIsBounded(t *testing.T) {
	s := &shelf{}
	for size := range int64(60) {
		s.images = append(s.images, runtime.StoredImage{Size: size, Names: make([]string, 7)})
	}
	listed, err := (&Keeper{Runtime: s}).List(t.Context())
	if err != nil || len(listed) != 50 || listed[0].SizeBytes != 59 || len(listed[0].Names) != 5 {
		t.Errorf("listed %v, %v", listed, err)
	}
}

func TestASimulatedNodePaysNothing(t *testing.T) {
	k, ctx := &Keeper{Runtime: &shelf{images: []runtime.StoredImage{{ID: private}}}}, t.Context()
	if allocations := testing.AllocsPerRun(10, func() {
		_, _, err := k.Find(ctx, private, nil)
		check(t, errors.Join(err, k.Collect(ctx, false)))
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
