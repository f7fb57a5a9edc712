package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/object"
)

// Query is a question as the command line puts it.
type Query struct {
	// Args are nothing, KIND/NAME or KIND NAME, or with User a verb and a resource.
	Args       []string
	Namespace  string
	Everywhere bool

	From, To, Protocol string

	User        string
	Groups      []string
	Subresource string
}

// Answer works out which question it is, and asks that.
func (q Query) Answer(ctx context.Context, source Source, now time.Time) (*Report, error) {
	scope := q.Namespace
	if q.Everywhere {
		scope = ""
	}
	switch {
	case q.From != "" || q.To != "":
		return q.connection(ctx, source, now)
	case q.User != "" && len(q.Args) == 2:
		return Access(ctx, source, Question{q.User, q.Groups, q.Args[0], q.Args[1], q.Subresource, scope})
	case q.User != "" || q.Subresource != "":
		return nil, errors.New("ask about rights as in: --as USER VERB RESOURCE")
	case len(q.Args) == 0:
		return Survey(ctx, source, now, scope)
	}
	kind, name, _ := strings.Cut(strings.Join(q.Args, "/"), "/")
	if kind == "" || name == "" || strings.Contains(name, "/") || q.Everywhere {
		return nil, errors.New("name one object as KIND/NAME, with -n for its namespace, or none to list all that is wrong")
	}
	return Object(ctx, source, now, kind, object.Key{Namespace: q.Namespace, Name: name})
}

func (q Query) connection(ctx context.Context, source Source, now time.Time) (*Report, error) {
	protocol := corev1.Protocol(strings.ToUpper(cmp.Or(q.Protocol, "TCP")))
	switch {
	case q.From == "" || q.To == "" || len(q.Args) > 0:
		return nil, errors.New("ask about a connection as in: --from pod/a --to service/b:80")
	case !slices.Contains([]corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}, protocol):
		return nil, fmt.Errorf("--protocol: choose TCP, UDP or SCTP, not %q", q.Protocol)
	}
	var ends [2]End
	for i, text := range []string{q.From, q.To} {
		path, port, _ := strings.Cut(text, ":")
		parts := strings.Split(path, "/")
		if len(parts) == 2 {
			parts = append([]string{q.Namespace}, parts...)
		}
		if len(parts) != 3 || slices.Contains(parts, "") {
			return nil, fmt.Errorf("%q is not of the form [NAMESPACE/]KIND/NAME[:PORT]", text)
		}
		ends[i] = End{parts[1], object.Key{Namespace: parts[0], Name: parts[2]}, port}
	}
	return Connection(ctx, source, now, ends[0], ends[1], protocol)
}
