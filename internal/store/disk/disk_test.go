package disk

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/proa-project/proa/internal/store"
)

func load(path string) error {
	backend, err := Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = backend.Close() }()
	_, err = store.Open(backend, store.Config{Now: time.Now})
	return err
}

// fill writes a file of many pages, and lets change alter it.
func fill(t *testing.T, change func(*bbolt.Tx) error) string {
	path := filepath.Join(t.TempDir(), "db")
	db, err := bbolt.Open(path, 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	var entries []store.Entry
	for i := range 200 {
		entries = append(entries, store.Entry{Key: "/registry/x/" + strings.Repeat("k", i+1), Value: make([]byte, 1000), Revision: int64(i + 2)})
	}
	for _, step := range []func(*bbolt.Tx) error{func(tx *bbolt.Tx) error { _, err := write(tx, entries, 0); return err }, change} {
		if err := db.Update(step); err != nil {
			t.Fatal(err)
		}
	}
	return path
}

func TestAFileThatCannotBeReadIsRefusedAndLeftAlone(t *testing.T) {
	damaged := func(damage func([]byte) []byte) string {
		path := fill(t, func(*bbolt.Tx) error { return nil })
		data, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(path, damage(data), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		return path
	}
	for name, test := range map[string]struct{ path, want string }{
		"newer":     {fill(t, func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, numbered(Format+1, nil)) }), "use a newer Proa"},
		"foreign":   {damaged(func(data []byte) []byte { return bytes.Repeat([]byte("text"), len(data)/4) }), "damaged"},
		"truncated": {damaged(func(data []byte) []byte { return data[:20<<10] }), "damaged"},
		"zeroed": {damaged(func(data []byte) []byte {
			clear(data[32<<10 : 128<<10])
			return data
		}), "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			before, _ := os.ReadFile(test.path)
			if err := load(test.path); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
			if after, _ := os.ReadFile(test.path); !bytes.Equal(before, after) {
				t.Error("the file was changed")
			}
		})
	}
}
