package disk

import (
	"bytes"
	"fmt"
)

// Scrub implements store.Scrubber. bbolt copies a page to change it, and leaves the old one
// as it is until it needs the room.
func (j *journal) Scrub() error {
	if err := j.zeroFreePages(); err != nil {
		return fmt.Errorf("clearing the free pages of %s: %w", j.db.Path(), err)
	}
	return nil
}

// zeroFreePages is as safe as a commit, which may write to any of these pages too: the last
// one is durable, and nobody reads an earlier one.
func (j *journal) zeroFreePages() error {
	tx, err := j.db.Begin(true) // so that no page is taken meanwhile
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it changed nothing
	size := j.db.Info().PageSize
	content, zeros := make([]byte, size), make([]byte, size)
	for id := range int(tx.Size() / int64(size)) {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type != "free" {
			continue
		}
		offset := int64(id) * int64(size)
		if _, err = j.file.ReadAt(content, offset); err == nil && !bytes.Equal(content, zeros) {
			_, err = j.file.WriteAt(zeros, offset)
		}
		if err != nil {
			return err
		}
	}
	return j.file.Sync()
}
