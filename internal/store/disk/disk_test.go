package disk

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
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
	for _, step := range []func(*bbolt.Tx) error{func(tx *bbolt.Tx) error { _, err := write(tx, entries, 0, new([]byte)); return err }, change} {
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
		"newer": {fill(t, func(tx *bbolt.Tx) error {
			return tx.Bucket(metaBucket).Put(formatKey, appendNumbered(nil, Format+1, nil))
		}), "use a newer Proa"},
		"foreign":   {damaged(func(data []byte) []byte { return bytes.Repeat([]byte("text"), len(data)/4) }), "damaged"},
		"truncated": {damaged(func(data []byte) []byte { return data[:20<<10] }), "damaged"},
		"one root": {damaged(func(data []byte) []byte {
			clear(data[:512])
			return data
		}), "skip=1 seek=0"},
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

// Damage to a page that nothing uses does no harm, and any other must be found.
func TestNoFlippedBitGoesUnnoticed(t *testing.T) {
	path := fill(t, func(*bbolt.Tx) error { return nil })
	whole, err := os.ReadFile(path)
	want, inspectErr := inspect(path)
	if err := errors.Join(err, inspectErr); err != nil {
		t.Fatal(err)
	}
	random, refused := rand.New(rand.NewPCG(1, 1)), 0
	for range 500 {
		// Half of them hit the head of a page, where its structure is.
		damaged, at := bytes.Clone(whole), random.IntN(len(bytes.TrimRight(whole, "\x00")))
		if random.IntN(2) == 0 {
			at = at/os.Getpagesize()*os.Getpagesize() + at%64
		}
		damaged[at] ^= 1 << random.IntN(8)
		if err := os.WriteFile(path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := inspect(path); err != nil {
			refused++
		} else if err := load(path); got != want || err != nil {
			t.Errorf("a flip at byte %d gives %v in place of %v, and %v", at, got, want, err)
		}
	}
	if refused < 50 {
		t.Errorf("only %d were refused", refused)
	}
}

func TestTheFileStaysBoundedUnderChurn(t *testing.T) {
	options, path := usualOptions(), filepath.Join(t.TempDir(), "db")
	options.NoSync = true
	db, err := bbolt.Open(path, 0o600, &options)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	j, random, used := &journal{db: db}, rand.New(rand.NewPCG(1, 1)), map[int]int64{}
	// Names are never used again, and sizes run from a Lease's to a large ConfigMap's.
	var live []string
	for round := range 4001 {
		var entries []store.Entry
		for i := range 4 {
			live = append(live, fmt.Sprint("/registry/x/", random.Uint64()))
			entries = append(entries, store.Entry{Key: live[len(live)-1], Value: make([]byte, 100<<random.IntN(9)), Revision: int64(round*8 + i + 1)})
			if len(live) > 500 {
				gone := random.IntN(len(live) - 4)
				entries, live = append(entries, store.Entry{Key: live[gone], Revision: int64(round*8 + 8)}), slices.Delete(live, gone, gone+1)
			}
		}
		if err := errors.Join(j.Append(entries), db.View(func(tx *bbolt.Tx) error { used[round] = tx.Size(); return nil })); err != nil {
			t.Fatal(err)
		}
	}
	if used[4000] > used[1000]*5/4 {
		t.Errorf("the file grew from %d to %d bytes while it held as much", used[1000], used[4000])
	}
}
