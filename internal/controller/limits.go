package controller

// ofLimits lists the controllers that complete the work of admission.
func ofLimits() []Controller { return nil }
