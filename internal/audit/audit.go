package audit

import "log/slog"

// Auditor records requests. A nil one records nothing.
type Auditor struct{}

// Open returns nil if the options ask for no audit.
func Open(Options, *slog.Logger) (*Auditor, error) { return nil, nil }

// Close writes out what is pending.
func (a *Auditor) Close() error { return nil }
