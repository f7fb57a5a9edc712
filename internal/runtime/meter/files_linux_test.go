package meter

import (
	"errors"
	"os"
	"testing"
)

func TestFilesAreFoundAtAnyDepth(t *testing.T) {
	const depth, size = 2500, 1 << 20
	top := t.TempDir()
	dir, err := os.OpenRoot(top)
	for range depth {
		if err = errors.Join(err, dir.Mkdir("deep", 0o700), dir.Mkdir("empty", 0o700)); err != nil {
			t.Fatal(err)
		}
		parent := dir
		dir, err = parent.OpenRoot("deep")
		err = errors.Join(err, parent.Close())
	}
	err = errors.Join(err, dir.WriteFile("file", make([]byte, size), 0o600), dir.Link("file", "again"), dir.Symlink("/usr", "link"), dir.Close())
	if used, failed := Files(t.Context(), top, top+"/missing"); errors.Join(err, failed) != nil || used.Inodes != 2*depth+3 || used.Bytes < size {
		t.Errorf("got %+v, %v, %v", used, err, failed)
	}
}
