package encryption

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/fsnotify/fsnotify"
)

// watch follows the file's directory, since a file is often changed by renaming another over it.
func (b *Backend) watch() (err error) {
	if b.watcher, err = fsnotify.NewWatcher(); err == nil {
		err = b.watcher.Add(filepath.Dir(b.options.file))
	}
	if err != nil {
		return fmt.Errorf("cannot follow changes to %s: %w", b.options.file, err)
	}
	b.watching.Go(func() {
		for open := true; open; {
			if err := b.reload(); err != nil {
				b.log.Error("keeping the earlier encryption configuration", "file", b.options.file, "error", err)
			}
			_ = b.watcher.Add(b.options.file) // it may be a link to elsewhere, or gone for a moment
			open = b.awaitChange()
		}
	})
	return nil
}

// awaitChange returns false once the watcher is closed.
func (b *Backend) awaitChange() bool {
	for {
		select {
		case _, open := <-b.watcher.Errors: // events were lost
			return open
		case event, open := <-b.watcher.Events:
			// A neighbour that is written to, such as the store, is no reason to look.
			if !open || event.Has(fsnotify.Create) || filepath.Base(event.Name) == filepath.Base(b.options.file) {
				return open
			}
		}
	}
}

func (b *Backend) reload() error {
	content, err := os.ReadFile(b.options.file)
	if err != nil || len(content) == 0 || bytes.Equal(content, b.content) { // it is empty while being saved
		return err
	}
	next, err := load(context.Background(), content)
	if err != nil {
		return err
	}
	b.writing.Lock()
	defer b.writing.Unlock()
	if err := b.ledger.checkReadable(next); err != nil {
		next.close()
		return err
	}
	b.content = content
	b.config.Swap(next).close()
	b.log.Info("reloaded the encryption configuration", "file", b.options.file)
	b.ledger.residue.Store(true) // a resource may have come under protection
	return nil
}
