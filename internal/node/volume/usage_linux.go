package volume

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/meter"
)

// Usage measures, by name, the volumes of a Pod that are directories of its own. It follows no
// link, and leaves out whatever is mounted inside them.
func (h Host) Usage(ctx context.Context, pod types.UID) (map[string]runtime.DiskUsage, error) {
	entries, err := os.ReadDir(h.podDir(pod))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	usage := map[string]runtime.DiskUsage{}
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), managedSuffix)
		if strings.Contains(name, ".") {
			continue
		}
		if usage[name], err = meter.Files(ctx, filepath.Join(h.podDir(pod), entry.Name())); err != nil {
			return nil, err
		}
	}
	return usage, nil
}
