package controller

import "github.com/proa-project/proa/internal/controller/nodelifecycle"

// ofLimits lists the controllers that complete the work of admission.
func ofLimits() []Controller {
	return []Controller{
		{"node-lifecycle-controller", "node-controller", nodelifecycle.Run},
	}
}
