package controller

import (
	"github.com/proa-project/proa/internal/controller/daemonset"
	"github.com/proa-project/proa/internal/controller/replicaset"
	"github.com/proa-project/proa/internal/controller/statefulset"
)

// ofSets lists the controllers of long-running Pods, other than a Deployment's.
func ofSets() []Controller {
	return []Controller{
		{"statefulset-controller", "statefulset-controller", statefulset.Run},
		{"daemonset-controller", "daemon-set-controller", daemonset.Run},
		{"replicationcontroller-controller", "replication-controller", replicaset.RunReplication},
	}
}
