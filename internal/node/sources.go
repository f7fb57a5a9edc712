package node

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/node/csi"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

// isProvided reports whether a volume comes by a claim or from a driver, and is not the Pod's own directory.
func isProvided(v *corev1.Volume) bool { return storage.Lasts(v) || v.CSI != nil || v.NFS != nil }

// source is what such a volume is made of.
type source struct {
	// claim is nil for one that the Pod describes, and volume then stands for that.
	claim    *corev1.PersistentVolumeClaim
	volume   *corev1.PersistentVolume
	readOnly bool
}

// mountError has the words of an event, where they are not the usual ones.
type mountError struct{ error }

func (a *agent) sourceOf(state *podState, v *corev1.Volume) (s source, err error) {
	pod := state.pod
	own := func(spec corev1.PersistentVolumeSource) *corev1.PersistentVolume {
		return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: v.Name}, Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: spec}}
	}
	switch {
	case v.NFS != nil:
		return source{volume: own(corev1.PersistentVolumeSource{NFS: v.NFS}), readOnly: v.NFS.ReadOnly}, nil
	case v.CSI != nil:
		described := &corev1.CSIPersistentVolumeSource{
			Driver: v.CSI.Driver, VolumeHandle: fmt.Sprintf("csi-%x", sha256.Sum256([]byte(string(pod.UID)+v.Name))),
			FSType: ptr.Deref(v.CSI.FSType, ""), VolumeAttributes: v.CSI.VolumeAttributes,
		}
		if secret := v.CSI.NodePublishSecretRef; secret != nil {
			described.NodePublishSecretRef = &corev1.SecretReference{Name: secret.Name}
		}
		return source{volume: own(corev1.PersistentVolumeSource{CSI: described}), readOnly: isTrue(v.CSI.ReadOnly)}, nil
	case storage.Migrated(v):
		if s.volume, err = storage.MigrateInline(pod, v); err == nil {
			s.readOnly = s.volume.Spec.CSI.ReadOnly
		}
		return s, err
	}
	key := object.Key{Namespace: pod.Namespace, Name: storage.ClaimName(pod, v)}
	if s, err = a.claimed(state, v, key); err != nil && !errors.Is(err, errUnsynced) {
		const format = "Unable to attach or mount volumes: unmounted volumes=[%s], unattached volumes=[], failed to process volumes=[%[1]s]: error processing PVC %s: %w"
		err = mountError{fmt.Errorf(format, v.Name, key, err)} //nolint:staticcheck // as upstream words it
	}
	return s, err
}

func (a *agent) claimed(state *podState, v *corev1.Volume, key object.Key) (s source, err error) {
	s.readOnly = v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ReadOnly
	switch s.claim, err = fetch[*corev1.PersistentVolumeClaim](a, state, key); {
	case err != nil:
		return s, err
	case s.claim == nil:
		return s, fmt.Errorf("failed to fetch PVC from API server: persistentvolumeclaims %q not found", key.Name)
	case v.Ephemeral != nil && ephemeral.VolumeIsForPod(state.pod, s.claim) != nil:
		return s, ephemeral.VolumeIsForPod(state.pod, s.claim)
	case s.claim.Status.Phase != corev1.ClaimBound:
		return s, errors.New("PVC is not bound")
	}
	switch s.volume, err = fetch[*corev1.PersistentVolume](a, state, object.Key{Name: s.claim.Spec.VolumeName}); {
	case err != nil:
		return s, err
	case s.volume == nil || s.volume.Spec.ClaimRef == nil || s.volume.Spec.ClaimRef.UID != s.claim.UID:
		return s, fmt.Errorf("persistentvolume %q is not bound to it", s.claim.Spec.VolumeName)
	}
	s.volume, err = storage.Migrate(s.volume)
	return s, err
}

func (s source) block() bool {
	return ptr.Deref(s.volume.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock
}

// describeVolume returns what a driver is told of a volume, but for its attachment. republish says that
// the driver wants to hear that again and again.
func (a *agent) describeVolume(state *podState, v *corev1.Volume, s source) (d *csi.Volume, republish bool, err error) {
	spec, security := &s.volume.Spec, ptr.Deref(state.pod.Spec.SecurityContext, corev1.PodSecurityContext{})
	d = &csi.Volume{
		Identity:     csi.Identity{Name: s.volume.Name, Block: s.block(), Lifecycle: string(storagev1.VolumeLifecyclePersistent)},
		MountOptions: spec.MountOptions, AccessMode: corev1.ReadWriteOnce, Group: security.FSGroup,
		OnRootMismatch: ptr.Deref(security.FSGroupChangePolicy, "") == corev1.FSGroupChangeOnRootMismatch,
	}
	if len(spec.AccessModes) > 0 {
		d.AccessMode = spec.AccessModes[0]
	}
	// The volumes of a Pod that name one claim share a mount.
	d.ReadOnly = s.readOnly && (s.claim == nil || !slices.ContainsFunc(state.pod.Spec.Volumes, func(other corev1.Volume) bool {
		return other.PersistentVolumeClaim != nil && other.PersistentVolumeClaim.ClaimName == s.claim.Name && !other.PersistentVolumeClaim.ReadOnly
	}))
	switch {
	case spec.NFS != nil:
		server := spec.NFS.Server
		if address, _ := netip.ParseAddr(server); address.Is6() {
			server = "[" + server + "]"
		}
		d.Driver, d.Handle = csi.NFS, server+":"+spec.NFS.Path
	case spec.Local != nil:
		d.Driver, d.Handle, d.FSType, d.Regroup = csi.Local, spec.Local.Path, ptr.Deref(spec.Local.FSType, "ext4"), true
	case spec.CSI != nil:
		republish, err = a.describeCSI(state, d, spec, v.CSI != nil)
	default:
		err = errors.New("this type of volume is not supported by Proa")
	}
	return d, republish, err
}

func (a *agent) describeCSI(state *podState, d *csi.Volume, spec *corev1.PersistentVolumeSpec, inline bool) (republish bool, err error) {
	d.Driver, d.Handle, d.FSType, d.Attributes = spec.CSI.Driver, spec.CSI.VolumeHandle, spec.CSI.FSType, spec.CSI.VolumeAttributes
	driver, err := fetch[*storagev1.CSIDriver](a, state, object.Key{Name: d.Driver})
	if err != nil {
		return false, err
	}
	if d.Attached = !inline && storage.NeedsAttaching(driver); inline {
		d.Lifecycle = string(storagev1.VolumeLifecycleEphemeral)
	}
	wishes := storagev1.CSIDriverSpec{VolumeLifecycleModes: []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}}
	if driver != nil {
		wishes = driver.Spec
	}
	if !slices.Contains(wishes.VolumeLifecycleModes, storagev1.VolumeLifecycleMode(d.Lifecycle)) {
		return false, fmt.Errorf("volume mode %q not supported by driver %s: its CSIDriver object must list it", d.Lifecycle, d.Driver)
	}
	policy := ptr.Deref(wishes.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	d.Regroup = policy == storagev1.FileFSGroupPolicy || policy != storagev1.NoneFSGroupPolicy && d.FSType != "" &&
		(inline || slices.Contains(spec.AccessModes, corev1.ReadWriteOnce) || storage.ForOnePod(spec.AccessModes))

	for _, secret := range []struct {
		ref  *corev1.SecretReference
		into *map[string]string
	}{{spec.CSI.NodeStageSecretRef, &d.StageSecrets}, {spec.CSI.NodePublishSecretRef, &d.PublishSecrets}} {
		if *secret.into, err = a.driverSecret(state, secret.ref); err != nil {
			return false, err
		}
	}
	const prefix = "csi.storage.k8s.io/"
	if d.PodAttributes = (map[string]string{}); isTrue(wishes.PodInfoOnMount) {
		pod := state.pod
		d.PodAttributes = map[string]string{
			prefix + "pod.name": pod.Name, prefix + "pod.namespace": pod.Namespace, prefix + "pod.uid": string(pod.UID),
			prefix + "serviceAccount.name": pod.Spec.ServiceAccountName, prefix + "ephemeral": strconv.FormatBool(inline),
		}
	}
	if len(wishes.TokenRequests) > 0 && !a.simulated() {
		into := d.PodAttributes
		if isTrue(wishes.ServiceAccountTokenInSecrets) {
			into = d.PublishSecrets
		}
		into[prefix+"serviceAccount.tokens"], err = state.tokensFor(wishes.TokenRequests)
	}
	return isTrue(wishes.RequiresRepublish), err
}

// driverSecret returns an empty map for a nil reference.
func (a *agent) driverSecret(state *podState, ref *corev1.SecretReference) (map[string]string, error) {
	data := map[string]string{}
	if ref == nil {
		return data, nil
	}
	key := object.Key{Namespace: cmp.Or(ref.Namespace, state.pod.Namespace), Name: ref.Name}
	secret, err := fetch[*corev1.Secret](a, state, key)
	if secret == nil {
		return nil, cmp.Or(err, fmt.Errorf("secret %q not found", key))
	}
	for name, value := range secret.Data {
		data[name] = string(value)
	}
	return data, nil
}

// errNoTokenYet says that one has been added to those that the Pod is to get.
var errNoTokenYet = errors.New("a token has yet to be asked for")

func (s *podState) tokensFor(requests []storagev1.TokenRequest) (string, error) {
	all, failures := map[string]any{}, error(nil)
	for _, request := range requests {
		t := s.token(&corev1.ServiceAccountTokenProjection{Audience: request.Audience, ExpirationSeconds: cmp.Or(request.ExpirationSeconds, new(int64(3600)))})
		if all[request.Audience] = (map[string]any{"token": t.value, "expirationTimestamp": t.expiry}); t.value == "" {
			failures = cmp.Or(failures, t.err, errNoTokenYet)
		}
	}
	text, err := json.Marshal(all)
	return string(text), cmp.Or(failures, err)
}
