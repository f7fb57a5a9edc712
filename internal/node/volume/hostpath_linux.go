package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	corev1 "k8s.io/api/core/v1"
)

var hostPathTypes = map[corev1.HostPathType]struct {
	mode fs.FileMode
	noun string
}{
	corev1.HostPathDirectory:         {fs.ModeDir, "directory"},
	corev1.HostPathDirectoryOrCreate: {fs.ModeDir, "directory"},
	corev1.HostPathFile:              {0, "file"},
	corev1.HostPathFileOrCreate:      {0, "file"},
	corev1.HostPathSocket:            {fs.ModeSocket, "socket file"},
	corev1.HostPathCharDev:           {fs.ModeDevice | fs.ModeCharDevice, "character device"},
	corev1.HostPathBlockDev:          {fs.ModeDevice, "block device"},
}

func (h Host) hostPath(source corev1.HostPathVolumeSource) (path string, err error) {
	if h.Locate != nil {
		if source.Path, err = h.Locate(source.Path); err != nil {
			return "", err
		}
	}
	return source.Path, prepareHostPath(&source)
}

func prepareHostPath(source *corev1.HostPathVolumeSource) error {
	info, err := os.Stat(source.Path)
	if errors.Is(err, fs.ErrNotExist) {
		switch *source.Type {
		case corev1.HostPathUnset, corev1.HostPathDirectoryOrCreate:
			return os.MkdirAll(source.Path, 0o755)
		case corev1.HostPathFileOrCreate:
			return os.WriteFile(source.Path, nil, 0o644)
		default:
		}
	}
	if want, checked := hostPathTypes[*source.Type]; checked && (err != nil || info.Mode().Type() != want.mode) {
		return fmt.Errorf("hostPath type check failed: %s is not a %s", source.Path, want.noun)
	}
	return err
}
