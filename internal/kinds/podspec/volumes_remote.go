package podspec

import (
	"net"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

// This file checks the volume sources that are backed by storage outside the node.

func (v *validator) csi(at *field.Path, source *corev1.CSIVolumeSource) {
	v.DriverName(at.Child("driver"), source.Driver)
	if ref := source.NodePublishSecretRef; ref != nil {
		v.RequiredText(at.Child("nodePublishSecretRef", "name"), ref.Name, content.IsDNS1123Subdomain)
	}
}

func (v *validator) secretRef(at *field.Path, ref *corev1.LocalObjectReference) {
	if ref != nil {
		v.Present(at.Child("secretRef", "name"), ref.Name)
	}
}

func (v *validator) cloudDisk(at *field.Path, idField, id string, partition int32) {
	v.Present(at.Child(idField), id)
	if partition < 0 || partition > 255 {
		v.Invalid(at.Child("partition"), partition, validation.InclusiveRangeError(1, 255))
	}
}

func (v *validator) nfs(at *field.Path, source *corev1.NFSVolumeSource) {
	v.Present(at.Child("server"), source.Server)
	v.Present(at.Child("path"), source.Path)
	if !path.IsAbs(source.Path) {
		v.Invalid(at.Child("path"), source.Path, "must be an absolute path")
	}
}

func (v *validator) cephMonitors(at *field.Path, monitors []string) {
	if len(monitors) == 0 {
		v.Required(at.Child("monitors"), "")
	}
}

func (v *validator) lun(at *field.Path, lun int32) {
	if lun < 0 || lun > 255 {
		v.Invalid(at.Child("lun"), lun, validation.InclusiveRangeError(0, 255))
	}
}

var iscsiName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`iqn\.\d{4}-\d{2}\.[[:alnum:].-]+:[^,;*&$|\s]+$|^eui.[[:alnum:]]{16}$|^naa.[[:alnum:]]{32}$`)
})

func isISCSIName(name string) []string {
	switch {
	case !slices.Contains([]string{"iqn", "eui", "naa"}, name[:min(3, len(name))]):
		return []string{"must be valid format starting with iqn, eui, or naa"}
	case !iscsiName().MatchString(name):
		return []string{"must be valid format"}
	}
	return nil
}

func (v *validator) iscsi(volume *field.Path, source *corev1.ISCSIVolumeSource, volumeName string) {
	at := volume.Child("iscsi")
	v.Present(at.Child("targetPortal"), source.TargetPortal)
	v.RequiredText(at.Child("iqn"), source.IQN, isISCSIName)
	v.lun(at, source.Lun)
	if (source.DiscoveryCHAPAuth || source.SessionCHAPAuth) && source.SecretRef == nil {
		v.Required(at.Child("secretRef"), "")
	}
	if source.InitiatorName == nil {
		return
	}
	v.Text(at.Child("initiatorname"), *source.InitiatorName, isISCSIName)
	if len(volumeName)+len(":")+len(source.TargetPortal) > 64 {
		v.Invalid(volume.Child("name"), volumeName,
			"Total length of <volume name>:<iscsi.targetPortal> must be under 64 characters if iscsi.initiatorName is specified.")
	}
}

func (v *validator) fibreChannel(at *field.Path, source *corev1.FCVolumeSource) {
	switch targets := at.Child("targetWWNs"); check.Count(len(source.TargetWWNs) > 0, len(source.WWIDs) > 0) {
	case 0:
		v.Required(targets, "must specify either targetWWNs or wwids, but not both")
	case 2:
		v.Invalid(targets, source.TargetWWNs, "targetWWNs and wwids can not be specified simultaneously")
	}
	switch {
	case len(source.TargetWWNs) == 0:
	case source.Lun == nil:
		v.Required(at.Child("lun"), "lun is required if targetWWNs is specified")
	default:
		v.lun(at, *source.Lun)
	}
}

func (v *validator) flocker(at *field.Path, source *corev1.FlockerVolumeSource) {
	switch check.Count(source.DatasetName != "", source.DatasetUUID != "") {
	case 0:
		v.Required(at, "one of datasetName and datasetUUID is required")
	case 2:
		v.Invalid(at, "resource", "datasetName and datasetUUID can not be specified simultaneously")
	}
	if strings.Contains(source.DatasetName, "/") {
		v.Invalid(at.Child("datasetName"), source.DatasetName, "must not contain '/'")
	}
}

func (v *validator) quobyte(at *field.Path, source *corev1.QuobyteVolumeSource) {
	const format = "must be a host:port pair or multiple pairs separated by commas"
	switch {
	case source.Registry == "":
		v.Required(at.Child("registry"), format)
	case len(source.Tenant) > 64:
		v.Required(at.Child("tenant"), "must be a UUID and may not exceed a length of 64 characters")
	default:
		for address := range strings.SplitSeq(source.Registry, ",") {
			if _, _, err := net.SplitHostPort(address); err != nil {
				v.Invalid(at.Child("registry"), source.Registry, format)
			}
		}
	}
	v.Present(at.Child("volume"), source.Volume)
}

func (v *validator) flexVolume(at *field.Path, source *corev1.FlexVolumeSource) {
	v.Present(at.Child("driver"), source.Driver)
	for option := range source.Options {
		domain, _, _ := strings.Cut("."+strings.ToLower(option), "/")
		if strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io") {
			v.Invalid(at.Child("options").Key(option), option, "kubernetes.io and k8s.io namespaces are reserved")
		}
	}
}

func (v *validator) azureDisk(at *field.Path, source *corev1.AzureDiskVolumeSource) {
	v.Present(at.Child("diskName"), source.DiskName)
	v.Present(at.Child("diskURI"), source.DataDiskURI)
	check.OptionalOneOf(&v.Errors, at.Child("cachingMode"), source.CachingMode,
		corev1.AzureDataDiskCachingNone, corev1.AzureDataDiskCachingReadOnly, corev1.AzureDataDiskCachingReadWrite)
	check.OptionalOneOf(&v.Errors, at.Child("kind"), source.Kind, corev1.AzureDedicatedBlobDisk, corev1.AzureManagedDisk, corev1.AzureSharedBlobDisk)
	prefix, rest := "https://", "{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd"
	if *source.Kind == corev1.AzureManagedDisk {
		prefix, rest = "/subscriptions/", "{sub-id}/resourcegroups/{group-name}/providers/microsoft.compute/disks/{disk-id}"
	}
	if !strings.HasPrefix(source.DataDiskURI, prefix) {
		v.Add(field.NotSupported(at.Child("diskURI"), source.DataDiskURI, []string{prefix + rest}))
	}
}
