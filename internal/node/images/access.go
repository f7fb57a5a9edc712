package images

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/moby/sys/atomicwriter"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

// Values of Policy.Verification. Any other is NeverVerifyPreloadedImages, the default.
const (
	neverVerify            = "NeverVerify"
	neverVerifyAllowlisted = "NeverVerifyAllowlistedImages"
	alwaysVerify           = "AlwaysVerify"
)

// maxGrants bounds what is remembered of one image. A forgotten Secret only costs a pull.
const maxGrants = 100

// ledger is the file that says who may use the images of one repository.
type ledger struct {
	// Private is set before a Secret is first tried, so that no image can pass for a
	// preloaded one between its pull and its entry here, even after a crash.
	Private bool   `json:"private,omitempty"`
	Salt    string `json:"salt"`
	// Images holds the pulled ones by ID.
	Images map[string][]grant `json:"images"`
}

// grant is a Secret that has been good for an image. The zero value lets in anyone.
type grant struct {
	Secret types.UID `json:"secret,omitempty"`
	// Hash stands for the credential.
	Hash string `json:"hash,omitempty"`
}

func (l *ledger) grantFor(by login) grant {
	if by.secret == "" {
		return grant{}
	}
	hash := hmac.New(sha256.New, []byte(l.Salt))
	_, _ = fmt.Fprintf(hash, "%q %q", by.credential.Username, by.credential.Password) // A hash takes everything.
	return grant{Secret: by.secret, Hash: fmt.Sprintf("%x", hash.Sum(nil))}
}

// mayUse tells whether a Pod may have an image without proving to the registry that it could pull it.
func (k *Keeper) mayUse(ctx context.Context, name string, image runtime.Image, secrets []*corev1.Secret) (bool, error) {
	if k.Dir == "" || k.Verification == neverVerify {
		return true, nil
	}
	l, err := k.read(origin(name, image))
	if err != nil {
		return false, err
	}
	grants, pulled := l.Images[image.ID]
	if !pulled {
		return k.trustsPreloaded(ctx, repositoryOf(name), image, l.Private)
	}
	if slices.Contains(grants, grant{}) {
		return true, nil
	}
	ring, _ := fromSecrets(secrets)
	for _, by := range ring.suiting(repositoryOf(name)) {
		offered := l.grantFor(by)
		if slices.Contains(grants, offered) {
			return true, nil
		}
		// The same Secret after a rotation, or the same credential in another Secret.
		if slices.ContainsFunc(grants, func(g grant) bool { return g.Secret == offered.Secret || g.Hash == offered.Hash }) {
			_ = k.grant(name, image, by) // Without the note, a later rotation costs a pull.
			return true, nil
		}
	}
	return false, nil
}

func (k *Keeper) trustsPreloaded(ctx context.Context, repository string, image runtime.Image, private bool) (bool, error) {
	listed := slices.ContainsFunc(k.Allowlist, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "/*")
		return pattern == repository || wild && strings.HasPrefix(repository, prefix+"/")
	})
	switch {
	case k.Verification == alwaysVerify, k.Verification == neverVerifyAllowlisted && !listed:
		return false, nil
	case !private:
		return true, nil
	}
	stored, err := k.Runtime.ListImages(ctx)
	return slices.ContainsFunc(stored, func(s runtime.StoredImage) bool { return s.ID == image.ID && s.Pinned }), err
}

// origin is the repository that an image came from. Some runtimes find one by a bare ID too.
func origin(name string, image runtime.Image) string {
	if strings.Contains(image.ID, "@") {
		name = image.ID
	}
	return repositoryOf(name)
}

func (k *Keeper) markPrivate(repository string) error {
	return k.amend(repository, func(l *ledger) (changed bool) {
		changed, l.Private = !l.Private, true
		return changed
	})
}

// grant notes that a login was good for an image.
func (k *Keeper) grant(name string, image runtime.Image, by login) error {
	return k.amend(origin(name, image), func(l *ledger) bool {
		grants, given := l.Images[image.ID], l.grantFor(by)
		if slices.Contains(grants, grant{}) || slices.Contains(grants, given) {
			return false
		}
		l.Images[image.ID] = append(grants[max(0, len(grants)+1-maxGrants):], given)
		return true
	})
}

// forget drops what is known of an image that has been removed.
func (k *Keeper) forget(image runtime.StoredImage) (err error) {
	for _, name := range image.Names {
		err = errors.Join(err, k.amend(repositoryOf(name), func(l *ledger) bool {
			_, known := l.Images[image.ID]
			delete(l.Images, image.ID)
			return known
		}))
	}
	return err
}

func (k *Keeper) ledgerPath(repository string) string {
	return filepath.Join(k.Dir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(repository))))
}

func (k *Keeper) read(repository string) (l ledger, err error) {
	data, err := os.ReadFile(k.ledgerPath(repository))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return ledger{}, nil
	case err != nil:
		return ledger{}, err
	case json.Unmarshal(data, &l) != nil:
		return ledger{Private: true}, nil //nolint:nilerr // with no grants left, everyone pulls again
	}
	return l, nil
}

func (k *Keeper) amend(repository string, change func(*ledger) (changed bool)) error {
	if k.Dir == "" {
		return nil
	}
	// Nodes that share their images share Dir too.
	lock := flock.New(filepath.Join(k.Dir, "lock"))
	if err := errors.Join(os.MkdirAll(k.Dir, 0o700), lock.Lock()); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	l, err := k.read(repository)
	if err != nil {
		return err
	}
	if l.Images == nil {
		l.Salt, l.Images = rand.Text(), map[string][]grant{} //nolint:forbidigo // key material, which only a real node makes
	}
	if !change(&l) {
		return nil
	}
	data, err := json.Marshal(l)
	if err == nil {
		err = atomicwriter.WriteFile(k.ledgerPath(repository), data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("record the pull: %w", err)
	}
	return nil
}
