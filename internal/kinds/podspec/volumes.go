package podspec

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

func (v *validator) podVolumes(list *field.Path) {
	if len(v.spec.Volumes) == 0 {
		return
	}
	v.volumes = make(map[string]*corev1.VolumeSource, len(v.spec.Volumes))
	for i := range v.spec.Volumes {
		volume, at, before := &v.spec.Volumes[i], list.Index(i), len(v.List)
		v.volumeSource(at, volume)
		v.RequiredText(at.Child("name"), volume.Name, content.IsDNS1123Label)
		if v.volumes[volume.Name] != nil {
			v.Duplicate(at.Child("name"), volume.Name)
		}
		if len(v.List) == before {
			v.volumes[volume.Name] = &volume.VolumeSource
		}
	}
}

// volumeSource checks the first source given, in the order that Kubernetes looks for
// them, and refuses any other.
func (v *validator) volumeSource(volumePath *field.Path, s *corev1.Volume) {
	sources := union{errs: &v.Errors, at: volumePath, tooMany: "may not specify more than 1 volume type"}
	if at := sources.choose("emptyDir", s.EmptyDir != nil); at != nil && s.EmptyDir.SizeLimit != nil && s.EmptyDir.SizeLimit.Sign() < 0 {
		v.Forbidden(at.Child("sizeLimit"), "SizeLimit field must be a valid resource quantity")
	}
	if at := sources.choose("hostPath", s.HostPath != nil); at != nil {
		v.hostPath(at, s.HostPath)
	}
	if at := sources.choose("gitRepo", s.GitRepo != nil); at != nil {
		v.Present(at.Child("repository"), s.GitRepo.Repository)
		v.Text(at.Child("directory"), s.GitRepo.Directory, staysInside)
	}
	if sources.choose("gcePersistentDisk", s.GCEPersistentDisk != nil) != nil {
		v.cloudDisk(volumePath.Child("persistentDisk"), "pdName", s.GCEPersistentDisk.PDName, s.GCEPersistentDisk.Partition)
	}
	if at := sources.choose("awsElasticBlockStore", s.AWSElasticBlockStore != nil); at != nil {
		v.cloudDisk(at, "volumeID", s.AWSElasticBlockStore.VolumeID, s.AWSElasticBlockStore.Partition)
	}
	if at := sources.choose("secret", s.Secret != nil); at != nil {
		v.Present(at.Child("secretName"), s.Secret.SecretName)
		v.fileMode(at.Child("defaultMode"), s.Secret.DefaultMode)
		v.keyFiles(at, s.Secret.Items)
	}
	if at := sources.choose("nfs", s.NFS != nil); at != nil {
		v.nfs(at, s.NFS)
	}
	if sources.choose("iscsi", s.ISCSI != nil) != nil {
		v.iscsi(volumePath, s.ISCSI, s.Name)
	}
	if at := sources.choose("glusterfs", s.Glusterfs != nil); at != nil {
		v.Present(at.Child("endpoints"), s.Glusterfs.EndpointsName)
		v.Present(at.Child("path"), s.Glusterfs.Path)
	}
	if at := sources.choose("flocker", s.Flocker != nil); at != nil {
		v.flocker(at, s.Flocker)
	}
	if at := sources.choose("persistentVolumeClaim", s.PersistentVolumeClaim != nil); at != nil {
		v.Present(at.Child("claimName"), s.PersistentVolumeClaim.ClaimName)
	}
	if at := sources.choose("rbd", s.RBD != nil); at != nil {
		v.cephMonitors(at, s.RBD.CephMonitors)
		v.Present(at.Child("image"), s.RBD.RBDImage)
	}
	if at := sources.choose("cinder", s.Cinder != nil); at != nil {
		v.Present(at.Child("volumeID"), s.Cinder.VolumeID)
		v.secretRef(at, s.Cinder.SecretRef)
	}
	if sources.choose("cephFS", s.CephFS != nil) != nil {
		v.cephMonitors(volumePath.Child("cephfs"), s.CephFS.Monitors)
	}
	if at := sources.choose("quobyte", s.Quobyte != nil); at != nil {
		v.quobyte(at, s.Quobyte)
	}
	if sources.choose("downwarAPI", s.DownwardAPI != nil) != nil { // as Kubernetes spells it in this one error
		at := volumePath.Child("downwardAPI")
		v.fileMode(at.Child("defaultMode"), s.DownwardAPI.DefaultMode)
		v.downwardFiles(at, s.DownwardAPI.Items)
	}
	if at := sources.choose("fc", s.FC != nil); at != nil {
		v.fibreChannel(at, s.FC)
	}
	if at := sources.choose("flexVolume", s.FlexVolume != nil); at != nil {
		v.flexVolume(at, s.FlexVolume)
	}
	if at := sources.choose("configMap", s.ConfigMap != nil); at != nil {
		v.Present(at.Child("name"), s.ConfigMap.Name)
		v.fileMode(at.Child("defaultMode"), s.ConfigMap.DefaultMode)
		v.keyFiles(at, s.ConfigMap.Items)
	}
	if at := sources.choose("azureFile", s.AzureFile != nil); at != nil {
		v.Present(at.Child("secretName"), s.AzureFile.SecretName)
		v.Present(at.Child("shareName"), s.AzureFile.ShareName)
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
	if at := sources.choose("storageos", s.StorageOS != nil); at != nil {
		v.RequiredText(at.Child("volumeName"), s.StorageOS.VolumeName, content.IsDNS1123Label)
		v.OptionalText(at.Child("volumeNamespace"), s.StorageOS.VolumeNamespace, content.IsDNS1123Label)
		v.secretRef(at, s.StorageOS.SecretRef)
	}
	if at := sources.choose("projected", s.Projected != nil); at != nil {
		v.projected(at, s.Projected)
	}
	if at := sources.choose("scaleIO", s.ScaleIO != nil); at != nil {
		v.Present(at.Child("gateway"), s.ScaleIO.Gateway)
		v.Present(at.Child("system"), s.ScaleIO.System)
		v.Present(at.Child("volumeName"), s.ScaleIO.VolumeName)
	}
	if at := sources.choose("csi", s.CSI != nil); at != nil {
		v.csi(at, s.CSI)
	}
	if at := sources.choose("ephemeral", s.Ephemeral != nil); at != nil {
		v.claimTemplate(at.Child("volumeClaimTemplate"), s.Ephemeral.VolumeClaimTemplate)
	}
	if at := sources.choose("image", s.Image != nil); at != nil {
		v.pullPolicy(at.Child("pullPolicy"), s.Image.PullPolicy)
	}
	if !sources.chosen {
		v.Required(volumePath, "must specify a volume type")
	}
}

func (v *validator) hostPath(at *field.Path, source *corev1.HostPathVolumeSource) {
	if v.Present(at.Child("path"), source.Path) {
		v.Text(at.Child("path"), source.Path, hasNoBacksteps)
		check.OptionalOneOf(&v.Errors, at.Child("type"), source.Type, corev1.HostPathUnset, corev1.HostPathBlockDev, corev1.HostPathCharDev,
			corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
	}
}

func (v *validator) fileMode(at *field.Path, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		v.Invalid(at, *mode, "must be a number between 0 and 0777 (octal), both inclusive")
	}
}

func (v *validator) keyFiles(source *field.Path, files []corev1.KeyToPath) {
	for i, file := range files {
		at := source.Child("items").Index(i)
		v.Present(at.Child("key"), file.Key)
		v.RequiredText(at.Child("path"), file.Path, isVolumeFile)
		v.fileMode(at.Child("mode"), file.Mode)
	}
}

// downwardFiles reports errors at the source, without the file's index, as Kubernetes does.
func (v *validator) downwardFiles(at *field.Path, files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		v.RequiredText(at.Child("path"), file.Path, isVolumeFile)
		switch {
		case file.FieldRef != nil:
			v.fieldRef(at.Child("fieldRef"), file.FieldRef, volumeFields)
			if file.ResourceFieldRef != nil {
				v.Invalid(at, "resource", "fieldRef and resourceFieldRef can not be specified simultaneously")
			}
		case file.ResourceFieldRef == nil:
			v.Required(at, "one of fieldRef and resourceFieldRef is required")
		case v.Present(at.Child("resourceFieldRef", "containerName"), file.ResourceFieldRef.ContainerName):
			v.resourceRef(at.Child("resourceFieldRef"), file.ResourceFieldRef)
		}
		v.fileMode(at.Child("mode"), file.Mode)
	}
}

func (v *validator) projected(volume *field.Path, projected *corev1.ProjectedVolumeSource) {
	v.fileMode(volume.Child("defaultMode"), projected.DefaultMode)
	taken := sets.Set[string]{}
	claim := func(file, owner string) {
		if file != "" && check.Repeats(taken, file) {
			v.Invalid(volume, owner, "conflicting duplicate paths")
		}
	}
	keys := func(at *field.Path, name string, files []corev1.KeyToPath) {
		v.Present(at.Child("name"), name)
		v.keyFiles(at, files)
		for _, file := range files {
			claim(file.Path, name)
		}
	}
	for i, source := range projected.Sources {
		at := volume.Child("sources").Index(i)
		if source.Secret != nil {
			keys(at.Child("secret"), source.Secret.Name, source.Secret.Items)
		}
		if source.ConfigMap != nil {
			keys(at.Child("configMap"), source.ConfigMap.Name, source.ConfigMap.Items)
		}
		if source.DownwardAPI != nil {
			v.downwardFiles(at.Child("downwardAPI"), source.DownwardAPI.Items)
			for _, file := range source.DownwardAPI.Items {
				claim(file.Path, file.Path)
			}
		}
		if token := source.ServiceAccountToken; token != nil {
			switch at, seconds := at.Child("serviceAccountToken", "expirationSeconds"), *token.ExpirationSeconds; {
			case seconds < 600:
				v.Invalid(at, seconds, "may not specify a duration less than 10 minutes")
			case seconds > 1<<32:
				v.Invalid(at, seconds, "may not specify a duration larger than 2^32 seconds")
			}
			v.RequiredText(volume.Child("path"), token.Path, isVolumeFile)
		}
		if check.Count(source.Secret != nil, source.ConfigMap != nil, source.DownwardAPI != nil, source.ServiceAccountToken != nil) > 1 {
			v.Forbidden(at, "may not specify more than 1 volume type per source")
		}
	}
}
