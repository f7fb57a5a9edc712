package api

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// Get returns the latest version of an object, which is no older than resourceVersion.
func (a *API) Get(ctx context.Context, kind *kinds.Kind, key object.Key, resourceVersion string) (object.Object, error) {
	if _, err := a.reach(resourceVersion); err != nil {
		return nil, err
	}
	if record := a.store.Table(kind.Collection()).Get(key); record != nil {
		return shown(ctx, kind, record.Object())
	}
	return nil, apierrors.NewNotFound(kind.Resource(), key.Name)
}

// reach parses a resourceVersion, and refuses one that lies ahead. A read that must be
// linearizable comes after a Barrier.
func (a *API) reach(resourceVersion string) (int64, error) {
	asked, err := parseRevision(resourceVersion)
	if err != nil {
		return 0, err
	}
	if current := a.store.Revision(); asked > current {
		err := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d", asked, current), 1)
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version"}}
		return 0, err
	}
	return asked, nil
}

func parseRevision(resourceVersion string) (int64, error) {
	if resourceVersion == "" {
		return 0, nil
	}
	revision, err := strconv.ParseUint(resourceVersion, 10, 63)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("invalid resource version: %q", resourceVersion))
	}
	return int64(revision), nil
}

// Page is a list, or a part of one.
type Page struct {
	Meta  metav1.ListMeta
	Items []object.Object
	// Sizes, if set, holds the length of each item in protobuf.
	Sizes []int
}

// position is what a continue token holds: every page of a list comes from one revision.
type position struct {
	Revision int64      `json:"rv"`
	After    object.Key `json:"after"`
	// Remaining saves counting the rest of an unfiltered list again for each page.
	Remaining int64 `json:"left,omitempty"`
}

func (p position) token() string {
	encoded, _ := json.Marshal(p) // numbers and strings always encode
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// List returns the objects that options select, in a namespace or in all.
func (a *API) List(ctx context.Context, kind *kinds.Kind, namespace string, options metav1.ListOptions) (*Page, error) {
	selection, err := newSelection(kind, namespace, options)
	if err != nil {
		return nil, err
	}
	from, err := a.startOfPage(options)
	if err != nil {
		return nil, err
	}
	page, err := a.page(ctx, selection, from, options.Limit)
	var expired *store.ExpiredError
	if !errors.As(err, &expired) {
		return page, err
	}
	if options.Continue == "" {
		return nil, apierrors.NewResourceExpired("The resourceVersion for the provided list is too old.")
	}
	gone := apierrors.NewResourceExpired("The provided continue parameter is too old to display a consistent list result. " +
		"Start a new list, or use the continue token in this response to get the rest as it is now.")
	gone.ErrStatus.Continue = position{After: from.After}.token()
	return nil, gone
}

func (a *API) startOfPage(options metav1.ListOptions) (position, error) {
	var from position
	if options.Continue != "" && options.ResourceVersion != "" && options.ResourceVersion != "0" {
		return from, apierrors.NewBadRequest("specifying resource version is not allowed when using continue")
	}
	asked, err := a.reach(options.ResourceVersion)
	switch {
	case err != nil:
		return from, err
	case options.Continue != "":
		encoded, err := base64.RawURLEncoding.DecodeString(options.Continue)
		if err == nil {
			err = json.Unmarshal(encoded, &from)
		}
		if err == nil && from.After.Name == "" {
			err = errors.New("it names no place in the list")
		}
		if err != nil {
			return from, apierrors.NewBadRequest(fmt.Sprintf("invalid continue token: %v", err))
		}
	case options.ResourceVersionMatch == metav1.ResourceVersionMatchExact, options.ResourceVersionMatch == "" && options.Limit > 0:
		from.Revision = asked
	}
	if current := a.store.Revision(); from.Revision <= 0 || from.Revision > current {
		from.Revision = current
	}
	return from, nil
}

func (a *API) page(ctx context.Context, s *selection, from position, limit int64) (*Page, error) {
	const leastChunk = 512
	page := &Page{Meta: metav1.ListMeta{ResourceVersion: store.FormatRevision(from.Revision)}}
	chunk := math.MaxInt
	if limit > 0 && limit < math.MaxInt32 && (s.filtered() || from.Remaining > 0) {
		chunk = max(int(limit)+1, leastChunk)
	}
	for {
		rows, err := a.store.Table(s.kind.Collection()).ListAt(s.query, from.Revision, from.After, chunk)
		if err != nil {
			return nil, err
		}
		if chunk == math.MaxInt {
			from.Remaining = int64(len(rows))
		}
		// Of an unfiltered list, no more is read than the page holds.
		wanted := rows
		if limit > 0 && !s.filtered() {
			wanted = rows[:min(int64(len(rows)), limit)]
		}
		objects, err := s.show(ctx, len(wanted), func(i int) *store.Record { return wanted[i].Record })
		if err != nil {
			return nil, err
		}
		if !s.filtered() {
			page.Items, page.Sizes = slices.Grow(page.Items, len(objects)), slices.Grow(page.Sizes, len(objects))
		}
		for i, row := range rows {
			if limit > 0 && int64(len(page.Items)) == limit {
				if s.filtered() {
					from.Remaining = 0
				} else {
					page.Meta.RemainingItemCount = &from.Remaining
				}
				page.Meta.Continue = from.token()
				return page, nil
			}
			if s.matches(objects[i]) {
				if page.Items = append(page.Items, objects[i]); s.kind.FromStored == nil {
					page.Sizes = append(page.Sizes, row.Record.Size())
				}
			}
			from.After, from.Remaining = row.Key, from.Remaining-1
		}
		if len(rows) < chunk {
			return page, nil
		}
	}
}
