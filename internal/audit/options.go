// Package audit records who asked for what, and what came of it, as audit.k8s.io/v1 events.
package audit

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"
)

// The ways to hand events to a log or a webhook.
const (
	modeBatch    = "batch"
	modeBlocking = "blocking"
	// modeStrict also refuses a request whose arrival cannot be recorded.
	modeStrict = "blocking-strict"
)

// Options are the flags. The zero value records nothing.
type Options struct {
	policyFile string

	logPath, logMode            string
	maxSize, maxBackups, maxAge int
	compress                    bool

	webhookFile, webhookMode string
	backoff                  time.Duration
	batch                    batching
}

// AddFlags declares them.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	const modes = "batch, blocking or blocking-strict"
	flags.StringVar(&o.policyFile, "audit-policy-file", "", "record the requests that the audit Policy in this `file` selects")
	flags.StringVar(&o.logPath, "audit-log-path", "", "write audit events to this `file`, or to standard output if it is -")
	flags.StringVar(&o.logMode, "audit-log-mode", modeBlocking, modes)
	flags.IntVar(&o.maxSize, "audit-log-maxsize", 100, "rotate the audit log at this many `MiB`; 0 never does")
	flags.IntVar(&o.maxBackups, "audit-log-maxbackup", 100, "keep this many rotated audit logs; 0 keeps all")
	flags.IntVar(&o.maxAge, "audit-log-maxage", 366, "keep rotated audit logs for this many `days`; 0 keeps them for ever")
	flags.BoolVar(&o.compress, "audit-log-compress", false, "compress rotated audit logs with gzip")
	flags.StringVar(&o.webhookFile, "audit-webhook-config-file", "", "send audit events to the server in this kubeconfig `file`")
	flags.StringVar(&o.webhookMode, "audit-webhook-mode", modeBatch, modes)
	flags.DurationVar(&o.backoff, "audit-webhook-initial-backoff", 10*time.Second, "wait this long before the first retry of the audit webhook")
	flags.IntVar(&o.batch.buffer, "audit-webhook-batch-buffer-size", bufferedEvents, "drop audit events once this many wait for the webhook")
	flags.IntVar(&o.batch.size, "audit-webhook-batch-max-size", 400, "send the audit webhook at most this many events at once")
	flags.DurationVar(&o.batch.wait, "audit-webhook-batch-max-wait", 30*time.Second, "wait at most this long to fill a batch for the audit webhook")
}

func (o *Options) check() error {
	for _, mode := range []struct{ flag, value string }{{"log", o.logMode}, {"webhook", o.webhookMode}} {
		if mode.value != modeBatch && mode.value != modeBlocking && mode.value != modeStrict {
			return fmt.Errorf("--audit-%s-mode cannot be %q: choose batch, blocking or blocking-strict", mode.flag, mode.value)
		}
	}
	for _, number := range []struct {
		flag         string
		value, least int64
	}{
		{"log-maxsize", int64(o.maxSize), 0},
		{"log-maxbackup", int64(o.maxBackups), 0},
		{"log-maxage", int64(o.maxAge), 0},
		{"webhook-initial-backoff", int64(o.backoff), 0},
		{"webhook-batch-max-wait", int64(o.batch.wait), 0},
		{"webhook-batch-buffer-size", int64(o.batch.buffer), 1},
		{"webhook-batch-max-size", int64(o.batch.size), 1},
	} {
		if number.value < number.least {
			return fmt.Errorf("--audit-%s must be at least %d", number.flag, number.least)
		}
	}
	return nil
}
