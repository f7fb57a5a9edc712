package local

import (
	"context"
	"net/http"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// Scale is a client.ScaleReader.
func (c *Client) Scale(kind *kinds.Kind, key object.Key) (*autoscalingv1.Scale, error) {
	if kind.Scale == nil || !kind.Namespaced {
		return nil, apierrors.NewGenericServerResponse(http.StatusNotFound, "get", object.Resource{}, "", "", 0, false)
	}
	if err := c.authorize(context.Background(), kind, client.Write{Verb: "get", Resource: kind.Resource(), Key: key, Subresource: "scale"}); err != nil {
		return nil, err
	}
	obj := c.api.Reader().Get(kind.Resource(), key)
	if obj == nil {
		return nil, apierrors.NewNotFound(object.Resource{Group: kind.Group, Resource: kind.Plural + "/scale"}, key.Name)
	}
	if kind.Custom != nil {
		if err := kind.Custom.CheckScale(obj); err != nil {
			return nil, err
		}
	}
	return api.ScaleOf(kind, obj), nil
}
