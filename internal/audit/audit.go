package audit

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/proa-project/proa/internal/object"
)

// Auditor records requests. A nil one records nothing.
type Auditor struct {
	policy    policy
	encrypted func(object.Resource) bool
	outputs   []*output
	bodyLimit int
	events    atomic.Int64
}

// Open returns nil if the options ask for no audit. The content of a resource for which
// encrypted is true is never recorded.
func Open(o Options, encrypted func(object.Resource) bool, log *slog.Logger) (*Auditor, error) {
	nowhere := o.logPath == "" && o.webhookFile == ""
	if o.policyFile == "" {
		if !nowhere {
			log.Warn("no request is audited without --audit-policy-file")
		}
		return nil, nil
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	content, err := os.ReadFile(o.policyFile)
	if err != nil {
		return nil, fmt.Errorf("--audit-policy-file: %w", err)
	}
	a := &Auditor{encrypted: encrypted, bodyLimit: maxBodyBytes}
	if a.policy, err = parsePolicy(content); err != nil {
		return nil, fmt.Errorf("%s: %w", o.policyFile, err)
	}
	if nowhere {
		log.Warn("no request is audited without --audit-log-path or --audit-webhook-config-file")
		return nil, nil
	}
	if o.logPath != "" {
		file, err := openLog(o)
		if err != nil {
			return nil, fmt.Errorf("--audit-log-path: %w", err)
		}
		if o.maxSize > 0 && o.maxSize < 4*maxBodyBytes>>20 {
			a.bodyLimit = o.maxSize << 20 / 4 // a whole event must fit in one file
		}
		a.outputs = append(a.outputs, newOutput("log", file, o.logMode, batching{buffer: bufferedEvents, size: bufferedEvents}, log))
	}
	if o.webhookFile != "" {
		hook, err := openWebhook(o)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", o.webhookFile, err), a.Close())
		}
		a.outputs = append(a.outputs, newOutput("webhook", hook, o.webhookMode, o.batch, log))
	}
	return a, nil
}

// emit returns an error only if a strict output lost the event.
func (a *Auditor) emit(event []byte) (err error) {
	a.events.Add(1)
	for _, out := range a.outputs {
		if lost := out.put(event); out.mode == modeStrict {
			err = errors.Join(err, lost)
		}
	}
	return err
}

// Counts returns how many events were made, and how many of them each output lost.
func (a *Auditor) Counts() (events int64, lost map[string]int64) {
	if a == nil {
		return 0, nil
	}
	lost = map[string]int64{}
	for _, out := range a.outputs {
		lost[out.name] = out.lost.Load()
	}
	return a.events.Load(), lost
}

// Close writes out what is pending. No request may be under way.
func (a *Auditor) Close() (err error) {
	if a == nil {
		return nil
	}
	for _, out := range a.outputs {
		err = errors.Join(err, out.close())
	}
	return err
}
