// Package envtest lets Proa stand in for the two programs that controller-runtime's envtest starts.
package envtest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// The names under which Proa stands in.
const (
	APIServerName = "kube-apiserver"
	EtcdName      = "etcd"
)

// StandIn runs until ctx ends.
type StandIn func(ctx context.Context) error

// Assets returns a directory of links to this program, and to a kubectl if one is given. Each
// pair of those has its own, so that a directory never changes under a running suite.
func Assets(kubectl string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "proa", fmt.Sprintf("envtest-%.6x", sha256.Sum256([]byte(self+"\x00"+kubectl))))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	for name, target := range map[string]string{APIServerName: self, EtcdName: self, "kubectl": kubectl} {
		if target == "" {
			continue
		}
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return dir, nil
}
