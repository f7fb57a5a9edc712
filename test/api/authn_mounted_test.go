package api

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/runtime/sim"
)

// keptFiles stands in for a node's disk, and holds the last that was written under each name.
type keptFiles struct {
	volume.Nowhere
	files map[string]volume.File
	group int64
}

func (k *keptFiles) Sync(_ context.Context, _ types.UID, spec volume.Spec) (string, error) {
	if spec.MemoryBytes == 0 {
		return "", fmt.Errorf("volume %s would reach the disk", spec.Name)
	}
	k.group = ptr.Deref(spec.Group, 0)
	for name, file := range spec.Files {
		k.files[name] = file
	}
	return "", nil
}

func (k *keptFiles) text(name string) string { return string(k.files[name].Data) }

// runWithFiles runs a Pod of the account "app" on a node that has files, but no processes.
func (s *server) runWithFiles(spec string, annotations ...string) *keptFiles {
	kept, podRange := &keptFiles{files: map[string]volume.File{}}, netip.MustParsePrefix("100.64.1.0/24")
	simulated := sim.New(s.clock.Loop, podRange, &sim.Scripts{})
	s.cluster.AddNode(node.Config{
		Name: "worker", Addresses: []netip.Addr{netip.MustParseAddr("198.18.0.1")}, PodRanges: []netip.Prefix{podRange}, Runtime: simulated, Prober: simulated, Volumes: kept,
		Capacity: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi"), corev1.ResourcePods: resource.MustParse("10")},
	})
	s.createYAML(inDefault+"serviceaccounts", "{metadata: {name: app}}")
	s.createYAML(inDefault+"pods", "{metadata: {name: app, annotations: {"+strings.Join(annotations, ", ")+"}}, spec: {serviceAccountName: app, nodeName: worker, "+spec+"}}")
	return kept
}

// With TestTokenInASecretLastsAsLongAsTheSecret and TestTokenDiesWithWhatItIsBoundTo:
// covers: access.bound-tokens
func TestMountedTokensAreRenewedAndDieWithThePod(t *testing.T) {
	s := startWhole(t)
	kept := s.runWithFiles(`containers: [{name: c, image: i, volumeMounts: [{name: vault, mountPath: /vault}]}],
		volumes: [{name: vault, projected: {sources: [{serviceAccountToken: {path: vault, audience: vault, expirationSeconds: 604800}}]}}]`)
	s.letPass(0)
	first, forVault := kept.text("token"), kept.text("vault")
	s.knows(s.bearerOf(first), appUser)
	s.refusesToken(forVault, "audiences")
	if !s.reviewToken(forVault, "vault").Authenticated || kept.text("namespace") != "default" || kept.text("ca.crt") != string(s.authority.Certificate) || kept.files["token"].Mode != 0o644 {
		t.Errorf("the volumes hold %+v", kept.files)
	}

	began := s.clock.Now()
	for _, due := range []struct {
		file, was string
		age       time.Duration
	}{{"token", first, 3607 * time.Second * 4 / 5}, {"vault", forVault, 24 * time.Hour}} {
		s.letPass(began.Add(due.age - time.Second).Sub(s.clock.Now()))
		early := kept.text(due.file) != due.was
		if s.letPass(time.Second); early || kept.text(due.file) == due.was {
			t.Errorf("%s was not renewed at %v", due.file, due.age)
		}
	}
	s.knows(s.bearerOf(kept.text("token")), appUser)
	s.expect(200, "", "DELETE", inDefault+"pods/app", "")
	s.letPass(time.Minute)
	s.refusesToken(kept.text("token"), "invalidated")
}

func TestMountedTokenIsRenewedThroughALongGracePeriod(t *testing.T) {
	s := startWhole(t)
	kept := s.runWithFiles(`terminationGracePeriodSeconds: 7200, containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}],
		volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: short, expirationSeconds: 600}}]}}]`, `sim.proa/stop-after: 3h`)
	s.letPass(time.Minute)
	s.expect(200, "", "DELETE", inDefault+"pods/app", "")
	s.letPass(time.Hour)
	s.knows(s.bearerOf(kept.text("short")), appUser)
	s.letPass(time.Hour + time.Second)
	s.expect(404, "", "GET", inDefault+"pods/app", "")
}

func TestMountedTokenIsAskedForUntilItComes(t *testing.T) {
	s := startWhole(t)
	kept := s.runWithFiles("containers: [{name: c, image: i}]")
	s.expect(200, "", "DELETE", inDefault+"serviceaccounts/app", "")
	s.letPass(time.Minute)
	s.expect(200, `failed to fetch token: serviceaccounts \"app\" not found`, "GET", inDefault+"events?fieldSelector=reason=FailedMount", "")
	s.expect(200, `"phase":"Pending"`, "GET", inDefault+"pods/app", "")
	s.createYAML(inDefault+"serviceaccounts", "{metadata: {name: app}}")
	s.letPass(10 * time.Second)
	s.expect(200, `"phase":"Running"`, "GET", inDefault+"pods/app", "")

	held := kept.text("token")
	s.expect(200, "", "DELETE", inDefault+"serviceaccounts/app", "")
	if s.letPass(time.Hour); kept.text("token") != held {
		t.Error("a renewal that failed cost the Pod its token")
	}
	s.createYAML(inDefault+"serviceaccounts", "{metadata: {name: app}}")
	s.letPass(10 * time.Second)
	s.knows(s.bearerOf(kept.text("token")), appUser)
}

func TestMountedTokenBelongsToThePodsUser(t *testing.T) {
	for spec, want := range map[string]string{
		"securityContext: {runAsUser: 5}, containers: [{name: c, image: i}]":                                                       "600 5:0",
		"securityContext: {runAsUser: 5, fsGroup: 6}, containers: [{name: c, image: i}]":                                           "640 5:6",
		"securityContext: {runAsUser: 5}, containers: [{name: c, image: i}, {name: d, image: i, securityContext: {runAsUser: 7}}]": "644 0:0",
	} {
		t.Run(strings.Fields(want)[0], func(t *testing.T) {
			s := startWhole(t)
			kept := s.runWithFiles(spec)
			s.letPass(0)
			if file := kept.files["token"]; fmt.Sprintf("%o %d:%d", file.Mode, file.User, kept.group) != want {
				t.Errorf("the token is %o %d:%d, want %s", file.Mode, file.User, kept.group, want)
			}
		})
	}
}

func TestMountedTokenIsNotAskedForOnASimulatedNode(t *testing.T) {
	s := startWhole(t)
	s.addSimNodes(1)
	s.createYAML(inDefault+"serviceaccounts", "{metadata: {name: app}}")
	s.createYAML(inDefault+"pods", `{metadata: {name: app}, spec: {serviceAccountName: app, containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}],
		volumes: [{name: v, projected: {sources: [{secret: {name: late}}, {serviceAccountToken: {path: token}}]}}]}}`)
	s.expect(200, "", "DELETE", inDefault+"serviceaccounts/app", "") // a request would now fail
	s.letPass(time.Minute)
	s.expect(200, `"phase":"Pending"`, "GET", inDefault+"pods/app", "")
	s.createYAML(inDefault+"secrets", "{metadata: {name: late}}")
	s.letPass(time.Minute)
	s.expect(200, `"phase":"Running"`, "GET", inDefault+"pods/app", "")
}
