package oci

import (
	"errors"
	"log/slog"
	"os"

	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// Keeper has a supervisor look after sockets while Proa is away. Each Runtime is one.
type Keeper struct{ link *link }

// OpenKeeper returns one for a host that has no containers. It starts a supervisor in dir only
// when there is something to keep, and supervisor.Quit ends that.
func OpenKeeper(dir string, log *slog.Logger) (*Keeper, error) {
	l := &link{dir: dir, log: log, place: func(int) error { return nil }, sockets: map[string]*os.File{}}
	if _, err := l.connect(); err != nil && !errors.Is(err, supervisor.ErrAbsent) {
		return nil, err
	}
	return &Keeper{l}, nil
}

// KeepSocket returns the socket held under name, which it first gets from open if there is
// none. The socket stays open until the supervisor ends. The caller closes the file it is given.
func (k *Keeper) KeepSocket(name string, open func() (*os.File, error)) (*os.File, error) {
	return k.link.keep(name, open)
}

// Appoint relieves the stand-in that an earlier Proa left, and names this one's, which may be nil.
func (k *Keeper) Appoint(next *supervisor.StandIn) error { return k.link.appoint(next) }

// Close leaves the supervisor running.
func (k *Keeper) Close() error {
	k.link.close()
	return nil
}
