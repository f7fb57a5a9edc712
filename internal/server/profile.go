package server

import (
	"cmp"
	"runtime/pprof"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// profile serves /debug/pprof/NAME. The stock handlers would also put themselves on the
// default mux of every program that embeds Proa.
func (c *call) profile(name string) error {
	if name == "profile" {
		return c.profileCPU()
	}
	found := pprof.Lookup(name)
	if found == nil {
		return errNoRoute
	}
	detail, _ := strconv.Atoi(c.query.Get("debug")) // left out is 0
	c.w.Header().Set("Content-Type", "application/octet-stream")
	_ = found.WriteTo(c.w, detail) // a client that has gone cannot be told
	return nil
}

func (c *call) profileCPU() error {
	seconds, err := strconv.ParseUint(cmp.Or(c.query.Get("seconds"), "30"), 10, 10)
	if err != nil {
		return apierrors.NewBadRequest("seconds must be a number from 0 to 1023")
	}
	if err := pprof.StartCPUProfile(c.w); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-c.ctx.Done():
	}
	return nil
}
