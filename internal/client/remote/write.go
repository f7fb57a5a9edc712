package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

var methods = map[client.Verb]string{
	client.VerbCreate: http.MethodPost, client.VerbUpdate: http.MethodPut, client.VerbPatch: http.MethodPatch, client.VerbDelete: http.MethodDelete,
}

// Write implements client.Client. The server answers a binding, an eviction and most deletes
// with no object: their results hold the cache's, or none if no subscription covers it.
func (c *Client) Write(ctx context.Context, writes ...client.Write) []client.Result {
	results, traces := make([]client.Result, len(writes)), make([]*trace, len(writes))
	together(len(writes), func(i int) {
		if writes[i].Subresource == "token" {
			results[i] = c.requestToken(ctx, writes[i])
		} else {
			traces[i], results[i].Err = c.send(ctx, writes[i])
		}
	})

	unseen := c.await(ctx, traces)
	for i, t := range traces {
		if t == nil {
			continue
		}
		if results[i].Object = t.result(); unseen != nil && !t.seen {
			// Not wrapped, since a refused list must not pass for a refused write.
			results[i].Err = errors.New("the write succeeded, but cannot be read back: " + unseen.Error())
		}
	}
	return results
}

func (c *Client) send(ctx context.Context, w client.Write) (*trace, error) {
	cache := c.caches[w.Resource]
	if cache == nil {
		return nil, apierrors.NewNotFound(w.Resource, w.Key.Name)
	}
	request, err := c.requestFor(cache.kind, w)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	before := cache.table.Get(w.Key).Object()
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	answer, err := answerTo(ctx, request)
	if err != nil {
		return nil, err
	}
	record, status, err := decodeAnswer(cache.kind, answer)
	if err != nil {
		return nil, fmt.Errorf("read the answer: %w", err)
	}
	return newTrace(cache, w, before, record, status), nil
}

func (c *Client) requestFor(kind *kinds.Kind, w client.Write) (*rest.Request, error) {
	request := c.request(methods[w.Verb], kind, w.Key.Namespace)
	if w.Verb != client.VerbCreate || w.Subresource != "" {
		request.Name(w.Key.Name)
	}
	if w.Subresource != "" {
		request.SubResource(w.Subresource)
	}
	if w.Verb != client.VerbDelete {
		request.Param("fieldManager", c.manager)
	}
	if w.Verb == client.VerbPatch {
		return request.SetHeader("Content-Type", string(w.PatchType)).Body(w.Patch), request.Error()
	}
	body, err := wire.AppendProtobuf(nil, typedBody(kind, w))
	return request.SetHeader("Content-Type", string(wire.Protobuf)).Body(body), errors.Join(err, request.Error())
}

// typedBody returns a copy of what a write sends, which is the encoder's to change.
func typedBody(kind *kinds.Kind, w client.Write) runtime.Object {
	gvk := kind.GroupVersionKind()
	if w.Verb == client.VerbDelete {
		w.Delete.SetGroupVersionKind(gvk.GroupVersion().WithKind("DeleteOptions"))
		return &w.Delete
	}
	switch w.Object.(type) {
	case *corev1.Binding:
		gvk.Kind = "Binding"
	case *policyv1.Eviction:
		gvk = policyv1.SchemeGroupVersion.WithKind("Eviction")
	case *authenticationv1.TokenRequest:
		gvk = authenticationv1.SchemeGroupVersion.WithKind("TokenRequest")
	case *autoscalingv1.Scale:
		gvk = autoscalingv1.SchemeGroupVersion.WithKind("Scale")
	}
	body := object.Copy(w.Object)
	body.GetObjectKind().SetGroupVersionKind(gvk)
	return body
}
