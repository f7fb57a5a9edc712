//go:build linux

package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/proa-project/proa/proatest"
)

// measureEmbedded times what a test waits for: proatest.New, or the peer's API server alone.
// The process is fresh, so Proa pays for all that it builds on first use.
func measureEmbedded(ctx context.Context, c *cluster) error {
	if err := os.Mkdir(c.dataDir(), 0o700); err != nil {
		return err
	}
	began := time.Now()
	if c.Subject.StartAPI == "" {
		proatest.New(asTest{})
	} else if err := c.shell(ctx, c.Subject.StartAPI); err != nil {
		return err
	}
	c.record("proatest", float64(time.Since(began))/float64(time.Millisecond))
	return nil
}

// asTest is a test that lasts as long as the process.
type asTest struct{}

func (asTest) Helper()                           {}
func (asTest) Cleanup(func())                    {}
func (asTest) Failed() bool                      { return false }
func (asTest) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
func (asTest) Logf(format string, args ...any)   { log.Printf(format, args...) }
