// Package disks is the node's half of the built-in storage: the directories and files that are its
// volumes and snapshots, and the orders by which the control plane has them made and removed.
package disks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/proa-project/proa/internal/node/nodecall"
)

// Driver is the name of the built-in provisioner, and of its CSI driver.
const Driver = "local.proa"

// Handle names a volume or a snapshot: NAME@NODE, or just NAME for a simulated one.
type Handle struct{ Name, Node string }

// ParseHandle reads what String writes.
func ParseHandle(text string) Handle {
	name, node, _ := strings.Cut(text, "@")
	return Handle{name, node}
}

func (h Handle) String() string { return strings.TrimSuffix(h.Name+"@"+h.Node, "@") }

// Order asks a node to make a disk, or to remove one. Either can be repeated.
type Order struct {
	Name   string `json:"name"`
	Remove bool   `json:"remove,omitempty"`
	// Find makes nothing, and fails unless the disk is there.
	Find bool `json:"find,omitempty"`
	// From, if set, names the disk of which it is to be a copy.
	From string `json:"from,omitempty"`
	// BlockBytes, if set, makes it a file of that size and not a directory.
	BlockBytes int64 `json:"blockBytes,omitempty"`
}

// Path is where a node takes orders.
const Path = "/disks"

// ErrNoStorage is the answer of a node that is not Proa's.
var ErrNoStorage = errors.New("it has no built-in storage")

// Serve returns the handler for Path.
func Serve(obey func(context.Context, Order) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var order Order
		if r.Method != http.MethodPost {
			http.Error(w, "orders are posted", http.StatusMethodNotAllowed)
		} else if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4<<10)).Decode(&order); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if err := obey(r.Context(), order); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else {
			w.WriteHeader(http.StatusNoContent)
		}
	}
}

// Send gives an order to the node behind a handler, and waits until it is carried out.
func Send(ctx context.Context, node http.Handler, order Order) error {
	body, err := json.Marshal(order)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, Path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	switch answer := nodecall.Call(node, request, 64<<10); answer.Code {
	case http.StatusNoContent:
		return nil
	case http.StatusNotFound:
		return ErrNoStorage
	default:
		return answer.Failure()
	}
}
