package controller

import (
	"github.com/proa-project/proa/internal/controller/cronjob"
	"github.com/proa-project/proa/internal/controller/disruption"
	"github.com/proa-project/proa/internal/controller/job"
	"github.com/proa-project/proa/internal/controller/jobttl"
)

// ofBatches lists the controllers of Jobs and of disruption budgets.
func ofBatches() []Controller {
	return []Controller{
		{"job-controller", "job-controller", job.Run},
		{"cronjob-controller", "cronjob-controller", cronjob.Run},
		{"ttl-after-finished-controller", "ttl-after-finished-controller", jobttl.Run},
		{"disruption-controller", "disruption-controller", disruption.Run},
	}
}
