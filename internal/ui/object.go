package ui

import (
	"context"
	"io"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/object"
)

const logLines = 1000

// detail is what the page shows of the one object that is open.
type detail struct {
	YAML       string            `json:"yaml"`
	Labels     map[string]string `json:"labels,omitempty"`
	Containers []container       `json:"containers,omitempty"`
}

// named returns what a request is about. Its kind is as kubectl takes it.
func (s *Server) named(ctx context.Context, query url.Values) (inspect.Type, object.Key, error) {
	types, err := s.mirror.Types(ctx)
	if err != nil {
		return inspect.Type{}, object.Key{}, err
	}
	t, err := types.Named(query.Get("kind"))
	key := object.Key{Name: query.Get("name")}
	if t.Namespaced {
		key.Namespace = query.Get("namespace")
	}
	return t, key, err
}

func (s *Server) object(ctx context.Context, query url.Values) (*detail, error) {
	t, key, err := s.named(ctx, query)
	if err != nil {
		return nil, err
	}
	obj, err := s.mirror.Get(ctx, t, key)
	if err != nil {
		return nil, err
	}
	obj = object.Copy(obj)
	obj.SetManagedFields(nil)
	text, err := yaml.Marshal(obj)
	found := &detail{YAML: string(text), Labels: obj.GetLabels()}
	if pod, is := obj.(*corev1.Pod); is {
		found.Containers = containersOf(pod)
	} else if t.Resource == inspect.Secrets {
		found.YAML = "# A Secret's values are never read. Its type and annotations are left out too.\n" + found.YAML
	}
	return found, err
}

func (s *Server) log(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	pod := object.Key{Namespace: query.Get("namespace"), Name: query.Get("name")}
	log, err := s.mirror.FollowLog(r.Context(), pod, query.Get("container"), query.Get("previous") == "true", logLines)
	if err != nil {
		fail(w, err)
		return
	}
	defer func() { _ = log.Close() }()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out := flushing{w}
	_, _ = out.Write(nil) // the header, since a quiet container may write nothing for hours
	if _, err := io.Copy(out, log); err != nil {
		panic(http.ErrAbortHandler) // a clean end would pass for the container's
	}
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(data []byte) (int, error) {
	n, err := f.w.Write(data)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}
