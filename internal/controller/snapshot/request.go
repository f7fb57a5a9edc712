package snapshot

import (
	"errors"
	"fmt"
	"os"

	v1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
	"github.com/proa-project/proa/internal/storage/snapshots"
)

// request takes the next step toward a content that asks a driver for a copy.
func (c *controller) request(snapshot *v1.VolumeSnapshot) loop.Plan {
	refuse := func(err error) loop.Plan {
		return c.fail(snapshot, "SnapshotContentCreationFailed", "Failed to create snapshot content with error "+err.Error())
	}
	name := ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, "")
	claim := client.Get[*corev1.PersistentVolumeClaim](c.env, object.Key{Namespace: snapshot.Namespace, Name: name})
	volume := storage.VolumeOf(c.env, claim)
	switch {
	case claim == nil:
		return refuse(fmt.Errorf("persistentvolumeclaim %q not found", name))
	case volume == nil:
		return refuse(fmt.Errorf("the PVC %s is not yet bound to a PV, will not attempt to take a snapshot", name))
	case volume.Spec.CSI == nil:
		return refuse(fmt.Errorf("cannot find CSI PersistentVolumeSource for volume %s: only CSI drivers take snapshots", volume.Name))
	case snapshot.Spec.VolumeSnapshotClassName == nil:
		class, err := c.defaultClass(volume.Spec.CSI.Driver)
		if err != nil {
			return c.fail(snapshot, "SetDefaultSnapshotClassFailed", "Failed to set default snapshot class with error "+err.Error())
		}
		return patch(snapshots.Snapshots, snapshot, "spec", snapshots.Fields{"volumeSnapshotClassName": class})
	}
	class := c.view.Class(*snapshot.Spec.VolumeSnapshotClassName)
	switch {
	case class == nil:
		return c.fail(snapshot, "GetSnapshotClassFailed", fmt.Sprintf("Failed to get snapshot class with error volumesnapshotclass.%s %q not found", v1.GroupName, *snapshot.Spec.VolumeSnapshotClassName))
	case class.Driver != volume.Spec.CSI.Driver:
		return refuse(fmt.Errorf("class %s is for the driver %s, and the volume is of %s", class.Name, class.Driver, volume.Spec.CSI.Driver))
	}
	content := &v1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: snapshots.ContentName(snapshot), Finalizers: []string{snapshots.ContentFinalizer}},
		Spec: v1.VolumeSnapshotContentSpec{
			VolumeSnapshotRef: referenceTo(snapshot), VolumeSnapshotClassName: &class.Name, Driver: class.Driver, DeletionPolicy: class.DeletionPolicy,
			Source: v1.VolumeSnapshotContentSource{VolumeHandle: &volume.Spec.CSI.VolumeHandle}, SourceVolumeMode: volume.Spec.VolumeMode,
		},
	}
	if err := noteSecret(content, class.Parameters); err != nil {
		return refuse(err)
	}
	if finalizers, changed := object.Finalizers(claim, claimFinalizer, true); changed && claim.DeletionTimestamp != nil {
		return refuse(fmt.Errorf("persistentvolumeclaim %q is being deleted", name))
	} else if changed {
		return loop.Do(loop.Write(client.PatchMetadata(claim, "finalizers", finalizers)))
	}
	return loop.Do(loop.Write(snapshots.Create(snapshots.Contents, "VolumeSnapshotContent", content))).
		Then(loop.Record(loop.Normal(snapshot, "CreatingSnapshot", "Waiting for a snapshot %s to be created by the CSI driver.", object.KeyOf(snapshot))))
}

func (c *controller) defaultClass(driver string) (string, error) {
	var marked []string
	for _, key := range c.view.Keys(snapshots.Classes, object.Query{}) {
		if class := c.view.Class(key.Name); class != nil && class.Driver == driver && class.Annotations[snapshots.DefaultClass] == "true" {
			marked = append(marked, class.Name)
		}
	}
	switch len(marked) {
	case 0:
		return "", errors.New("cannot find default snapshot class")
	case 1:
		return marked[0], nil
	}
	return "", fmt.Errorf("%d default snapshot classes were found", len(marked))
}

// noteSecret tells the driver where its credentials are, since the class may be gone by the time
// that the copy is deleted.
func noteSecret(content *v1.VolumeSnapshotContent, parameters map[string]string) error {
	const parameter = "csi.storage.k8s.io/snapshotter-secret-"
	if parameters[parameter+"name"]+parameters[parameter+"namespace"] == "" {
		return nil
	}
	of := content.Spec.VolumeSnapshotRef
	values := map[string]string{"volumesnapshotcontent.name": content.Name, "volumesnapshot.namespace": of.Namespace}
	// The namespace comes first, as a user's choice of name must not choose it.
	for _, part := range []string{"namespace", "name"} {
		known := true
		value := os.Expand(parameters[parameter+part], func(token string) string {
			known = known && values[token] != ""
			return values[token]
		})
		if !known || len(validation.IsDNS1123Subdomain(value)) > 0 {
			return fmt.Errorf("the parameter %s%s is %q, which gives no valid %[2]s", parameter, part, parameters[parameter+part])
		}
		metav1.SetMetaDataAnnotation(&content.ObjectMeta, snapshots.Prefix+"deletion-secret-"+part, value)
		values["volumesnapshot.name"] = of.Name
	}
	return nil
}
