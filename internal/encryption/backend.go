package encryption

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/fsnotify/fsnotify"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// Backend encrypts values on their way to another backend, and decrypts them on their way back.
type Backend struct {
	store.Backend
	options Options
	log     *slog.Logger
	mirror  store.Mirror
	ledger  ledger

	config atomic.Pointer[config]
	// writing is held for reading by each commit, so that a reload knows every key in use.
	writing sync.RWMutex
	// content is the file's when it was last read.
	content  []byte
	watcher  *fsnotify.Watcher
	watching sync.WaitGroup
}

// Wrap returns a backend that encrypts what the options name. It closes backend if it fails.
func Wrap(ctx context.Context, backend store.Backend, options Options, log *slog.Logger) (*Backend, error) {
	b := &Backend{Backend: backend, options: options, log: log}
	b.config.Store(&config{})
	if err := b.configure(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Backend) configured() bool { return b.options.file != "" }

func (b *Backend) configure(ctx context.Context) (err error) {
	if !b.configured() {
		if b.options.reload {
			return errors.New("--encryption-provider-config-automatic-reload needs --encryption-provider-config")
		}
		return nil
	}
	if b.content, err = os.ReadFile(b.options.file); err != nil {
		return fmt.Errorf("--encryption-provider-config: %w", err)
	}
	loaded, err := load(ctx, b.content)
	if err != nil {
		return fmt.Errorf("%s: %w", b.options.file, err)
	}
	b.config.Store(loaded)
	return nil
}

// load parses a file, and makes sure that the keys which write are able to.
func load(ctx context.Context, content []byte) (*config, error) {
	loaded, err := parse(content)
	if err != nil {
		return nil, err
	}
	for _, keys := range loaded.keys {
		if _, err := keys[0].current(ctx); err != nil {
			loaded.close()
			return nil, err
		}
	}
	return loaded, nil
}

// Protects reports whether any provider but identity is configured for a resource.
func (b *Backend) Protects(resource object.Resource) bool { return b.config.Load().protects(resource) }

// Follow implements store.Backend. It fails, having changed nothing, if any value is unreadable.
func (b *Backend) Follow(mirror store.Mirror) (int64, error) {
	b.mirror = mirror
	revision, err := b.Backend.Follow(opener{mirror, b})
	if err != nil || !b.configured() {
		return revision, err
	}
	if err := b.scrub(); err != nil || !b.options.reload {
		return revision, err
	}
	return revision, b.watch()
}

// sealedHere travels with a commit, so that its value need not be decrypted again.
type sealedHere struct {
	plain   []byte
	decoded any
	stamp   stamp
}

// Commit implements store.Backend.
func (b *Backend) Commit(ctx context.Context, txns []store.Txn) []error {
	if !b.configured() {
		return b.Backend.Commit(ctx, txns)
	}
	b.writing.RLock()
	defer b.writing.RUnlock()
	errs := make([]error, len(txns))
	sealed, positions := make([]store.Txn, 0, len(txns)), make([]int, 0, len(txns))
	for i, txn := range txns {
		if errs[i] = b.seal(ctx, &txn); errs[i] == nil {
			sealed, positions = append(sealed, txn), append(positions, i)
		}
	}
	for n, err := range b.Backend.Commit(ctx, sealed) {
		errs[positions[n]] = err
	}
	if b.ledger.residue.Swap(false) {
		if err := b.scrub(); err != nil {
			b.log.Error("old values may be left in the store's file until the next start", "error", err)
		}
	}
	return errs
}

func (b *Backend) seal(ctx context.Context, txn *store.Txn) error {
	resource := b.mirror.Resource(txn.Key)
	writer := b.config.Load().keysOf(resource)[0]
	if txn.Value == nil || writer.prefix() == "" {
		return nil
	}
	sealed, with, err := writer.seal(ctx, txn.Key, txn.Value)
	if err != nil {
		return fmt.Errorf("cannot encrypt %s: %w", resource, err)
	}
	txn.Value, txn.Decoded = append([]byte(with.prefix), sealed...), sealedHere{txn.Value, txn.Decoded, with}
	return nil
}

// Seal implements store.Sealer.
func (b *Backend) Seal(ctx context.Context, key string, value []byte) ([]byte, error) {
	b.writing.RLock()
	defer b.writing.RUnlock()
	txn := store.Txn{Guard: store.Guard{Key: key}, Value: value}
	err := b.seal(ctx, &txn)
	return txn.Value, err
}

// Outdated implements store.Rewriter.
func (b *Backend) Outdated(ctx context.Context, path string) bool {
	if !b.configured() {
		return false
	}
	b.writing.RLock()
	defer b.writing.RUnlock()
	// If the key cannot be had, the write is to go ahead and say why.
	now, err := b.config.Load().keysOf(b.mirror.Resource(path))[0].current(ctx)
	return err != nil || now != b.ledger.stampOf(path)
}

func (b *Backend) scrub() error {
	if scrubber, is := b.Backend.(store.Scrubber); is {
		return scrubber.Scrub()
	}
	return nil
}

// Close implements store.Backend.
func (b *Backend) Close() error {
	if b.watcher != nil {
		_ = b.watcher.Close() // it only read
		b.watching.Wait()
	}
	defer b.config.Load().close()
	return b.Backend.Close()
}

// opener is the store as the wrapped backend sees it.
type opener struct {
	store.Mirror
	backend *Backend
}

func (o opener) Load(entry store.Entry) error {
	if err := o.open(&entry); err != nil {
		return err
	}
	return o.Mirror.Load(entry)
}

func (o opener) Apply(entry store.Entry) error {
	if err := o.open(&entry); err != nil {
		return err
	}
	return o.Mirror.Apply(entry)
}

func (o opener) Skip(changed []store.Entry, revision int64) error {
	for i := range changed {
		if err := o.open(&changed[i]); err != nil {
			return err
		}
	}
	return o.Mirror.Skip(changed, revision)
}

func (o opener) open(entry *store.Entry) (err error) {
	b := o.backend
	if !b.configured() && !isEncrypted(entry.Value) {
		return nil
	}
	config, now := b.config.Load(), usage{resource: o.Resource(entry.Key)}
	switch here, madeHere := entry.Decoded.(sealedHere); {
	case now.resource.Empty():
		return nil // the store ignores it
	case entry.Value == nil:
		b.ledger.record(entry.Key, nil, config)
		return nil
	case madeHere:
		entry.Value, entry.Decoded, now.stamp = here.plain, here.decoded, here.stamp
	default:
		if entry.Value, now.stamp, err = b.decrypt(config.keysOf(now.resource), *entry); err != nil {
			return fmt.Errorf("cannot read the stored %s (%s): %w; nothing was changed", now.resource, entry.Key, err)
		}
	}
	b.ledger.record(entry.Key, &now, config)
	return nil
}

func isEncrypted(stored []byte) bool { return bytes.HasPrefix(stored, []byte(marker)) }

func (b *Backend) decrypt(keys []key, entry store.Entry) ([]byte, stamp, error) {
	var failure error
	for _, k := range keys {
		sealed, matches := bytes.CutPrefix(entry.Value, []byte(k.prefix()))
		if !matches || k.prefix() == "" && isEncrypted(sealed) {
			continue
		}
		plain, with, err := k.open(context.Background(), entry.Key, sealed)
		if err == nil {
			return plain, with, nil
		}
		failure = err // a later key may have the same name
	}
	switch needed := describe(string(entry.Value)); {
	case failure != nil:
		return nil, stamp{}, fmt.Errorf("%s in %s does not decrypt it: %w", needed, b.options.file, failure)
	case b.configured():
		return nil, stamp{}, fmt.Errorf("it needs %s, which %s does not list for this resource", needed, b.options.file)
	default:
		return nil, stamp{}, fmt.Errorf("it needs %s: name the file that has it with --encryption-provider-config", needed)
	}
}
