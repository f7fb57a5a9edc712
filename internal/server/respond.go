package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

// Warnings are cut short of what clients and proxies accept in headers.
const (
	maxWarnings     = 50
	maxWarningRunes = 1024
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// send writes obj as it is, in the negotiated format.
func (c *call) send(code int, obj runtime.Object) error {
	c.audit.ResponseObject(obj)
	format := cmp.Or(c.as.format, wire.JSON)
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	var err error
	if *buf, err = format.Append((*buf)[:0], obj); err != nil {
		return err
	}
	c.answer(code, string(format)).finish(*buf)
	return nil
}

// sendObject writes obj in the negotiated form.
func (c *call) sendObject(code int, obj object.Object) error {
	shown, err := c.present(obj, true)
	if err != nil {
		return err
	}
	return c.send(code, shown)
}

func (c *call) present(obj object.Object, withColumns bool) (runtime.Object, error) {
	switch c.as.form {
	case asTable:
		table, err := c.table(&api.Page{Meta: metav1.ListMeta{ResourceVersion: obj.GetResourceVersion()}, Items: []object.Object{obj}})
		if err == nil && !withColumns {
			table.ColumnDefinitions = nil
		}
		return table, err
	case asMetadata:
		return metadataOf(obj), nil
	default:
		return obj, nil
	}
}

func (c *call) sendPage(page *api.Page) error {
	if len(page.Items) >= longPage {
		defer c.takeTurn()()
	}
	if c.as.form == asTable {
		table, err := c.table(page)
		if err != nil {
			return err
		}
		return c.send(http.StatusOK, table)
	}
	list := &wire.List{Kind: c.kind.GroupVersionKind(), Meta: page.Meta, Items: make([]runtime.Object, len(page.Items))}
	list.Kind.Kind, list.TypedItems = c.kind.ListKind(), c.kind.Custom != nil
	if c.as.form == "" {
		list.Sizes = page.Sizes
	}
	if c.as.form == asMetadataList {
		list.Kind, list.TypedItems = metav1.SchemeGroupVersion.WithKind(asMetadataList), true
	}
	for i, obj := range page.Items {
		if list.Items[i] = obj; c.as.form == asMetadataList {
			list.Items[i] = metadataOf(obj)
		}
	}
	c.audit.ResponseList(*list)
	out := c.answer(http.StatusOK, string(c.as.format))
	if err := c.as.format.WriteList(out, list); err != nil {
		panic(http.ErrAbortHandler) // half a list must not pass for a whole one
	}
	out.finish(nil)
	return nil
}

func metadataOf(obj object.Object) *metav1.PartialObjectMetadata {
	partial := meta.AsPartialObjectMetadata(obj)
	partial.SetGroupVersionKind(metav1.SchemeGroupVersion.WithKind(asMetadata))
	return partial
}

func (c *call) table(page *api.Page) (*metav1.Table, error) {
	table := &metav1.Table{ListMeta: page.Meta, ColumnDefinitions: c.kind.Columns, Rows: make([]metav1.TableRow, len(page.Items))}
	table.SetGroupVersionKind(metav1.SchemeGroupVersion.WithKind(asTable))
	include, now := metav1.IncludeObjectPolicy(c.query.Get("includeObject")), c.Now()
	for i, obj := range page.Items {
		row := &table.Rows[i]
		switch *row = c.kind.Row(obj, now); include {
		case metav1.IncludeObject:
			row.Object.Object = obj
		case metav1.IncludeMetadata, "":
			row.Object.Object = metadataOf(obj)
		case metav1.IncludeNone:
		default:
			return nil, apierrors.NewBadRequest(fmt.Sprintf("unrecognized includeObject value: %q", include))
		}
	}
	return table, nil
}

func (c *call) warn(warnings []string) {
	for _, text := range warnings[:min(len(warnings), maxWarnings)] {
		header, err := utilnet.NewWarningHeader(299, "", fmt.Sprintf("%.*s", maxWarningRunes, text))
		if err != nil { // it has control characters
			header, _ = utilnet.NewWarningHeader(299, "", fmt.Sprintf("%.*q", maxWarningRunes, text))
		}
		c.w.Header().Add("Warning", header)
	}
}

func statusOf(err error) *metav1.Status {
	var known apierrors.APIStatus
	if !errors.As(err, &known) {
		known = apierrors.NewInternalError(err)
	}
	return typed(known.Status())
}

func typed(status metav1.Status) *metav1.Status {
	status.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
	return &status
}

func (c *call) fail(err error) {
	status := statusOf(err)
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		c.w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	if err := c.send(int(status.Code), status); err != nil {
		http.Error(c.w, status.Message, int(status.Code))
	}
}
