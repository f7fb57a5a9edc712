package server

import (
	"errors"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

// SnapshotPath answers a POST with a snapshot.
const SnapshotPath = "/proa/snapshot"

func (c *call) serveSnapshot() error {
	if c.r.Method != http.MethodPost {
		return errMethod
	}
	// A role for all paths, as monitors have, must not be enough.
	if !slices.Contains(c.User.Groups, auth.GroupMasters) {
		return apierrors.NewForbidden(object.Resource{}, "", errors.New("a snapshot holds the cluster's keys, and is only for the group "+auth.GroupMasters))
	}
	c.w.Header().Set("Content-Type", "application/gzip")
	if err := c.Snapshot(c.ctx, c.w); err != nil {
		c.Log.Error("cannot send a snapshot", "error", err)
		panic(http.ErrAbortHandler) // a part of it may have gone out
	}
	return nil
}
