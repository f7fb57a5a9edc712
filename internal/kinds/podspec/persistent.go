package podspec

import (
	"fmt"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/fill"
)

// This file holds the sources of a PersistentVolume, most of which a Pod can also name.

// DefaultPersistentVolume fills in a PersistentVolume's size and source.
func DefaultPersistentVolume(s *corev1.PersistentVolumeSpec) {
	fill.Millis(s.Capacity)
	defaultVolume(&corev1.VolumeSource{HostPath: s.HostPath, AzureDisk: s.AzureDisk})
	if s.ISCSI != nil {
		fill.Zero(&s.ISCSI.ISCSIInterface, "default")
	}
	if s.RBD != nil {
		fill.Zero(&s.RBD.RBDPool, "rbd")
		fill.Zero(&s.RBD.RadosUser, "admin")
		fill.Zero(&s.RBD.Keyring, "/etc/ceph/keyring")
	}
	if s.ScaleIO != nil {
		fill.Zero(&s.ScaleIO.StorageMode, "ThinProvisioned")
		fill.Zero(&s.ScaleIO.FSType, "xfs")
	}
}

// ValidatePersistentSource checks a PersistentVolume's access modes and its one source.
func ValidatePersistentSource(spec *field.Path, name string, s *corev1.PersistentVolumeSpec) field.ErrorList {
	return collect(func(v *validator) {
		if at := spec.Child("accessModes"); len(s.AccessModes) == 0 {
			v.Required(at, "")
		} else {
			v.accessModes(at, s.AccessModes)
		}
		sources := union{errs: &v.Errors, at: spec, tooMany: "may not specify more than 1 volume type"}
		if at := sources.choose("hostPath", s.HostPath != nil); at != nil {
			v.hostPath(at, s.HostPath)
			if path.Clean(s.HostPath.Path) == "/" && s.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
				v.Forbidden(spec.Child("persistentVolumeReclaimPolicy"), "may not be 'recycle' for a hostPath mount of '/'")
			}
		}
		v.inTreeSources(&sources, name, s)
		if at := sources.choose("local", s.Local != nil); at != nil {
			v.RequiredText(at.Child("path"), s.Local.Path, hasNoBacksteps)
			if s.NodeAffinity == nil {
				v.Required(spec.Child("nodeAffinity"), "Local volume requires node affinity")
			}
		}
		if at := sources.choose("storageos", s.StorageOS != nil); at != nil {
			v.RequiredText(at.Child("volumeName"), s.StorageOS.VolumeName, content.IsDNS1123Label)
			v.OptionalText(at.Child("volumeNamespace"), s.StorageOS.VolumeNamespace, content.IsDNS1123Label)
			if ref := s.StorageOS.SecretRef; ref != nil {
				v.secretElsewhere(at, &corev1.SecretReference{Name: ref.Name, Namespace: ref.Namespace})
			}
		}
		if at := sources.choose("csi", s.CSI != nil); at != nil {
			v.persistentCSI(at, s.CSI)
		}
		if !sources.chosen {
			v.Required(spec, "must specify a volume type")
		}
	})
}

func (v *validator) inTreeSources(sources *union, name string, s *corev1.PersistentVolumeSpec) {
	if sources.choose("gcePersistentDisk", s.GCEPersistentDisk != nil) != nil {
		v.cloudDisk(sources.at.Child("persistentDisk"), "pdName", s.GCEPersistentDisk.PDName, s.GCEPersistentDisk.Partition)
	}
	if at := sources.choose("awsElasticBlockStore", s.AWSElasticBlockStore != nil); at != nil {
		v.cloudDisk(at, "volumeID", s.AWSElasticBlockStore.VolumeID, s.AWSElasticBlockStore.Partition)
	}
	if at := sources.choose("glusterfs", s.Glusterfs != nil); at != nil {
		v.Present(at.Child("endpoints"), s.Glusterfs.EndpointsName)
		v.Present(at.Child("path"), s.Glusterfs.Path)
		if namespace := s.Glusterfs.EndpointsNamespace; namespace != nil {
			v.Text(at.Child("endpointsNamespace"), *namespace, content.IsDNS1123Label)
		}
	}
	if at := sources.choose("flocker", s.Flocker != nil); at != nil {
		v.flocker(at, s.Flocker)
	}
	if at := sources.choose("nfs", s.NFS != nil); at != nil {
		v.nfs(at, s.NFS)
	}
	if at := sources.choose("rbd", s.RBD != nil); at != nil {
		v.cephMonitors(at, s.RBD.CephMonitors)
		v.Present(at.Child("image"), s.RBD.RBDImage)
	}
	if at := sources.choose("quobyte", s.Quobyte != nil); at != nil {
		v.quobyte(at, s.Quobyte)
	}
	if sources.choose("cephFS", s.CephFS != nil) != nil {
		v.cephMonitors(sources.at.Child("cephfs"), s.CephFS.Monitors)
	}
	if at, from := sources.choose("iscsi", s.ISCSI != nil), s.ISCSI; at != nil {
		source := corev1.ISCSIVolumeSource{TargetPortal: from.TargetPortal, IQN: from.IQN, Lun: from.Lun, InitiatorName: from.InitiatorName}
		if from.SecretRef == nil {
			source.DiscoveryCHAPAuth, source.SessionCHAPAuth = from.DiscoveryCHAPAuth, from.SessionCHAPAuth
		} else {
			v.Present(at.Child("secretRef", "name"), from.SecretRef.Name)
		}
		v.iscsi(sources.at, &source, name)
	}
	if at := sources.choose("cinder", s.Cinder != nil); at != nil {
		v.Present(at.Child("volumeID"), s.Cinder.VolumeID)
		v.secretElsewhere(at, s.Cinder.SecretRef)
	}
	if at := sources.choose("fc", s.FC != nil); at != nil {
		v.fibreChannel(at, s.FC)
	}
	if at := sources.choose("flexVolume", s.FlexVolume != nil); at != nil {
		v.flexVolume(at, &corev1.FlexVolumeSource{Driver: s.FlexVolume.Driver, Options: s.FlexVolume.Options})
	}
	if at := sources.choose("azureFile", s.AzureFile != nil); at != nil {
		v.Present(at.Child("secretName"), s.AzureFile.SecretName)
		v.Present(at.Child("shareName"), s.AzureFile.ShareName)
		if namespace := s.AzureFile.SecretNamespace; namespace != nil {
			v.Present(at.Child("secretNamespace"), *namespace)
		}
	}
	if at := sources.choose("vsphereVolume", s.VsphereVolume != nil); at != nil {
		v.Present(at.Child("volumePath"), s.VsphereVolume.VolumePath)
	}
	if at := sources.choose("photonPersistentDisk", s.PhotonPersistentDisk != nil); at != nil {
		v.Present(at.Child("pdID"), s.PhotonPersistentDisk.PdID)
	}
	if at := sources.choose("portworxVolume", s.PortworxVolume != nil); at != nil {
		v.Present(at.Child("volumeID"), s.PortworxVolume.VolumeID)
	}
	if at := sources.choose("azureDisk", s.AzureDisk != nil); at != nil {
		v.azureDisk(at, s.AzureDisk)
	}
	if at := sources.choose("scaleIO", s.ScaleIO != nil); at != nil {
		v.Present(at.Child("gateway"), s.ScaleIO.Gateway)
		v.Present(at.Child("system"), s.ScaleIO.System)
		v.Present(at.Child("volumeName"), s.ScaleIO.VolumeName)
	}
}

func (v *validator) secretElsewhere(source *field.Path, ref *corev1.SecretReference) {
	if ref != nil {
		v.Present(source.Child("secretRef", "name"), ref.Name)
		v.Present(source.Child("secretRef", "namespace"), ref.Namespace)
	}
}

func (v *validator) persistentCSI(at *field.Path, source *corev1.CSIPersistentVolumeSource) {
	v.DriverName(at.Child("driver"), source.Driver)
	v.Present(at.Child("volumeHandle"), source.VolumeHandle)
	secret := func(name string, ref *corev1.SecretReference) {
		if ref != nil {
			v.RequiredText(at.Child(name, "name"), ref.Name, content.IsDNS1123Subdomain)
			v.RequiredText(at.Child(name, "namespace"), ref.Namespace, content.IsDNS1123Label)
		}
	}
	secret("controllerPublishSecretRef", source.ControllerPublishSecretRef)
	secret("controllerExpandSecretRef", source.ControllerExpandSecretRef)
	secret("nodePublishSecretRef", source.NodePublishSecretRef)
	secret("nodeExpandSecretRef", source.NodeExpandSecretRef)
}

// PersistentVolumeWarnings advises on a valid PersistentVolume's spec.
func PersistentVolumeWarnings(at *field.Path, s *corev1.PersistentVolumeSpec) (warnings []string) {
	if s.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		warnings = append(warnings, at.Child("persistentVolumeReclaimPolicy").String()+
			": The Recycle reclaim policy is deprecated. Instead, the recommended approach is to use dynamic provisioning.")
	}
	if s.NodeAffinity != nil {
		for i, term := range s.NodeAffinity.Required.NodeSelectorTerms {
			for j, match := range term.MatchExpressions {
				if advice := NodeLabelAdvice(match.Key); advice != "" {
					key := at.Child("nodeAffinity", "required", "nodeSelectorTerms").Index(i).Child("matchExpressions").Index(j).Child("key")
					warnings = append(warnings, fmt.Sprintf("%s: %s is %s", key, match.Key, advice))
				}
			}
		}
	}
	for _, retired := range []struct {
		given        bool
		source, text string
	}{
		{s.CephFS != nil, "cephfs", "v1.28, non-functional in v1.31+"}, {s.RBD != nil, "rbd", "v1.28, non-functional in v1.31+"},
		{s.PhotonPersistentDisk != nil, "photonPersistentDisk", "v1.11, non-functional in v1.16+"},
		{s.ScaleIO != nil, "scaleIO", "v1.16, non-functional in v1.22+"}, {s.StorageOS != nil, "storageOS", "v1.22, non-functional in v1.25+"},
		{s.Glusterfs != nil, "glusterfs", "v1.25, non-functional in v1.26+"},
	} {
		if retired.given {
			warnings = append(warnings, fmt.Sprintf("%s: deprecated in %s", at.Child(retired.source), retired.text))
		}
	}
	return warnings
}
