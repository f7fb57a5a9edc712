package api

// review answers a request of a transient kind.
func (w *attempt) review() error { return nil }
