package podspec

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// volumeFile is a path within a volume, and in a projected volume the source that writes it.
type volumeFile struct{ path, source string }

func (f volumeFile) String() string {
	if f.source == "" {
		return strconv.Quote(f.path)
	}
	return fmt.Sprintf("%q (%s)", f.path, f.source)
}

// overlaps warns of files in a volume that are the same, or lie one within the other.
func (a *advice) overlaps(v *corev1.Volume) {
	var label string
	var files []volumeFile
	addKeys := func(items []corev1.KeyToPath, source string) {
		for _, item := range items {
			files = append(files, volumeFile{item.Path, source})
		}
	}
	addFields := func(items []corev1.DownwardAPIVolumeFile, source string) {
		for _, item := range items {
			files = append(files, volumeFile{item.Path, source})
		}
	}
	switch {
	case v.ConfigMap != nil:
		label = "ConfigMap " + strconv.Quote(v.ConfigMap.Name)
		addKeys(v.ConfigMap.Items, "")
	case v.Secret != nil:
		label = "Secret " + strconv.Quote(v.Secret.SecretName)
		addKeys(v.Secret.Items, "")
	case v.DownwardAPI != nil:
		label = "DownwardAPI"
		addFields(v.DownwardAPI.Items, "")
	case v.Projected != nil:
		label = "Projected"
		for _, source := range v.Projected.Sources {
			switch {
			case source.ConfigMap != nil:
				addKeys(source.ConfigMap.Items, "ConfigMap "+strconv.Quote(source.ConfigMap.Name))
			case source.Secret != nil:
				addKeys(source.Secret.Items, "Secret "+strconv.Quote(source.Secret.Name))
			case source.DownwardAPI != nil:
				addFields(source.DownwardAPI.Items, "DownwardAPI")
			case source.ServiceAccountToken != nil:
				files = append(files, volumeFile{source.ServiceAccountToken.Path, "ServiceAccountToken"})
			default:
				*a = append(*a, fmt.Sprintf("volume %q (Projected) has no sources provided", v.Name))
			}
		}
	}
	for i, file := range files {
		for _, earlier := range files[:i] {
			if within(file.path, earlier.path) || within(earlier.path, file.path) {
				*a = append(*a, fmt.Sprintf("volume %q (%s): overlapping paths: %s with %s", v.Name, label, earlier, file))
			}
		}
	}
}

func within(name, dir string) bool {
	rest, found := strings.CutPrefix(name, strings.TrimRight(dir, "/"))
	return found && (rest == "" || rest[0] == '/')
}
