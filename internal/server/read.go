package server

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/api"
)

func (c *call) get() error {
	obj, err := c.API.Get(c.ctx, c.kind, c.Key, c.query.Get("resourceVersion"))
	if err != nil {
		return err
	}
	if c.Subresource == "scale" {
		if custom := c.kind.Custom; custom != nil {
			if err := custom.CheckScale(obj); err != nil {
				return err
			}
		}
		obj = api.ScaleOf(c.kind, obj)
	}
	return c.sendObject(http.StatusOK, obj)
}

func (c *call) list() error {
	page, err := c.selected()
	if err != nil {
		return err
	}
	return c.sendPage(page)
}

func (c *call) selected() (*api.Page, error) {
	options, err := c.listOptions()
	if err != nil {
		return nil, err
	}
	return c.API.List(c.ctx, c.kind, c.Key.Namespace, options)
}

func (c *call) listOptions() (metav1.ListOptions, error) {
	var options metav1.ListOptions
	if err := metav1.Convert_url_Values_To_v1_ListOptions(&c.query, &options, nil); err != nil {
		return options, apierrors.NewBadRequest(err.Error())
	}
	return options, invalidOptions("ListOptions", validation.ValidateListOptions(&internalversion.ListOptions{
		Watch:                c.Verb == "watch",
		ResourceVersion:      options.ResourceVersion,
		ResourceVersionMatch: options.ResourceVersionMatch,
		Continue:             options.Continue,
		SendInitialEvents:    options.SendInitialEvents,
	}, true))
}

func invalidOptions(kind string, problems field.ErrorList) error {
	if len(problems) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", problems)
}
