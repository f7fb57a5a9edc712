package server

import (
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/metrics"
	"github.com/proa-project/proa/internal/object"
)

// usageKinds returns those of metrics.k8s.io, unless that is disabled.
func (s *Server) usageKinds() []*kinds.Kind {
	if s.Usage == nil {
		return nil
	}
	return []*kinds.Kind{metrics.NodeKind, metrics.PodKind}
}

// serveUsage answers a get or a list with what the Nodes or Pods that it selects use now.
func (c *call) serveUsage() error {
	options, err := c.listOptions()
	if err != nil {
		return err
	}
	options = metav1.ListOptions{LabelSelector: options.LabelSelector, FieldSelector: options.FieldSelector}
	if c.Verb == "get" {
		options = metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, c.Key.Name).String()}
	}
	of := kinds.Node
	if c.kind == metrics.PodKind {
		of = kinds.Pod
	}
	selected, err := c.API.List(c.ctx, of, c.Key.Namespace, options)
	if err != nil {
		return err
	}
	var page api.Page
	if of == kinds.Pod {
		page.Items = recast[object.Object](c.Usage.Pods(c.ctx, recast[*corev1.Pod](selected.Items), metrics.UsualWindow))
	} else {
		page.Items = recast[object.Object](c.Usage.Nodes(c.ctx, recast[*corev1.Node](selected.Items)))
	}
	switch {
	case c.Verb == "list":
		return c.sendPage(&page)
	case len(selected.Items) == 0:
		return apierrors.NewNotFound(of.Resource(), c.Key.Name)
	case len(page.Items) == 0:
		return apierrors.NewNotFound(object.Resource{Group: c.kind.Group, Resource: c.kind.Singular()}, c.Key.String())
	default:
		return c.sendObject(http.StatusOK, page.Items[0])
	}
}

func recast[To, From any](all []From) []To {
	result := make([]To, len(all))
	for i, each := range all {
		result[i] = any(each).(To)
	}
	return result
}
