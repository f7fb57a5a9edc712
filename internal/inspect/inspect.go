// Package inspect reads any Kubernetes cluster through its API, with the caller's own rights. It
// stores nothing there, and never asks for the value of a Secret.
package inspect

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	strictjson "sigs.k8s.io/json"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

const (
	// patience is for each request but a stream.
	patience = time.Minute
	pageSize = 2000
	// maxLogBytes bounds the last lines of a log.
	maxLogBytes = 16 << 10
)

// Secrets are only ever read as metadata.
var Secrets = corev1.Resource("secrets")

// Cluster is safe for concurrent use.
type Cluster struct {
	Server string
	http   *http.Client
	limit  time.Duration
}

// Connect connects when first used.
func Connect(config *rest.Config) (*Cluster, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Server: strings.TrimSuffix(server.String(), "/"), limit: cmp.Or(config.Timeout, patience)}
	config = rest.CopyConfig(config)
	config.Timeout = 0
	c.http, err = rest.HTTPClientFor(config)
	return c, err
}

// Request is a GET for JSON, unless it says otherwise.
type Request struct {
	Method, Path, Accept string
	Query                url.Values
	Body                 any
}

// Open returns the answer, which the caller closes. A refusal is a *StatusError.
func (c *Cluster) Open(ctx context.Context, r Request) (io.ReadCloser, error) {
	var body bytes.Buffer
	if r.Body != nil {
		if err := json.NewEncoder(&body).Encode(r.Body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, c.Server+(&url.URL{Path: r.Path, RawQuery: r.Query.Encode()}).RequestURI(), &body)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Accept": {cmp.Or(r.Accept, "application/json")}, "Content-Type": {"application/json"}}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	refusal := &apierrors.StatusError{}
	if json.NewDecoder(response.Body).Decode(&refusal.ErrStatus) != nil || refusal.ErrStatus.Message == "" {
		refusal.ErrStatus = metav1.Status{Code: int32(response.StatusCode), Message: fmt.Sprintf("%s answered %s", request.URL, response.Status)}
	}
	return nil, refusal
}

func (c *Cluster) fetch(ctx context.Context, r Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.limit)
	defer cancel()
	answer, err := c.Open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer func() { _ = answer.Close() }()
	return io.ReadAll(answer)
}

// Do decodes the answer.
func (c *Cluster) Do(ctx context.Context, r Request, into any) error {
	answer, err := c.fetch(ctx, r)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, into)
}

// Read returns the request for an object, or for a collection if the key has no name.
func (t Type) Read(key object.Key) Request {
	r := Request{Path: t.Path(key), Query: url.Values{}}
	if t.Resource == Secrets {
		if r.Accept = "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadata"; key.Name == "" {
			r.Accept += "List"
		}
	}
	return r
}

// Decode returns an object that is safe to share.
func (t Type) Decode(data []byte) (obj object.Object, err error) {
	if obj = (&object.Custom{Resource: t.Resource}); t.Builtin != nil {
		obj = t.Builtin.New()
	}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, obj); err != nil {
		return nil, fmt.Errorf("reading one of %s: %w", t.Resource, err)
	}
	obj.GetObjectKind().SetGroupVersionKind(t.WithVersion(t.Version).GroupVersion().WithKind(t.Kind))
	if t.Resource == Secrets {
		obj.SetAnnotations(nil) // kubectl, and others, keep a copy of the values there
	}
	if t.Builtin != nil {
		store.Normalize(obj)
	}
	return obj, nil
}

// nameable refuses a name that would lead to another path. Names come from users, and from the fields of objects.
func nameable(t Type, key object.Key) error {
	if len(slices.Concat(content.IsPathSegmentName(key.Namespace), content.IsPathSegmentName(key.Name))) > 0 {
		return apierrors.NewNotFound(t.Resource, key.Name)
	}
	return nil
}

// Get returns one object.
func (c *Cluster) Get(ctx context.Context, t Type, key object.Key) (object.Object, error) {
	if nameable(t, key) != nil || key.Name == "" {
		return nil, apierrors.NewNotFound(t.Resource, key.Name)
	}
	answer, err := c.fetch(ctx, t.Read(key))
	if err != nil {
		return nil, err
	}
	return t.Decode(answer)
}

// List returns the objects of a namespace, or of all, and the resourceVersion to watch them from.
func (c *Cluster) List(ctx context.Context, t Type, namespace string) (all []object.Object, version string, err error) {
	key := object.Key{Namespace: namespace}
	if err := nameable(t, key); err != nil {
		return nil, "", err
	}
	r := t.Read(key)
	r.Query.Set("limit", strconv.Itoa(pageSize))
	for {
		var page struct {
			Metadata metav1.ListMeta
			Items    []json.RawMessage
		}
		if err := c.Do(ctx, r, &page); err != nil {
			return nil, "", err
		}
		for _, item := range page.Items {
			obj, err := t.Decode(item)
			if err != nil {
				return nil, "", err
			}
			all = append(all, obj)
		}
		if r.Query.Set("continue", page.Metadata.Continue); page.Metadata.Continue == "" {
			return all, page.Metadata.ResourceVersion, nil
		}
	}
}

// Logs returns the last lines of a container, or of its run before.
func (c *Cluster) Logs(ctx context.Context, pod object.Key, container string, previous bool, lines int) (string, error) {
	answer, err := c.fetch(ctx, Request{
		Path: "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name + "/log", Accept: "*/*",
		Query: url.Values{"container": {container}, "previous": {strconv.FormatBool(previous)}, "tailLines": {strconv.Itoa(lines)}, "limitBytes": {strconv.Itoa(maxLogBytes)}},
	})
	return string(answer), err
}

// TryDelete returns what the API would answer to a delete. It is a dry run.
func (c *Cluster) TryDelete(ctx context.Context, t Type, key object.Key) error {
	if nameable(t, key) != nil || key.Name == "" {
		return apierrors.NewNotFound(t.Resource, key.Name)
	}
	r := t.Read(key)
	// With a body, the server would read the options from that alone.
	r.Method, r.Query = http.MethodDelete, url.Values{"dryRun": {metav1.DryRunAll}}
	_, err := c.fetch(ctx, r)
	return err
}

// Review asks the cluster's authorizers about somebody.
func (c *Cluster) Review(ctx context.Context, asked authorizationv1.SubjectAccessReviewSpec) (authorizationv1.SubjectAccessReviewStatus, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: asked}
	err := c.Do(ctx, Request{Method: http.MethodPost, Path: "/apis/authorization.k8s.io/v1/subjectaccessreviews", Body: review}, review)
	return review.Status, err
}
