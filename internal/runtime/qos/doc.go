// Package qos turns the resources of Pods into cgroup limits, and keeps a node's tree of
// cgroups, for any runtime:
//
//	ROOT/podUID/CONTAINER              a Guaranteed Pod
//	ROOT/burstable/podUID/CONTAINER
//	ROOT/besteffort/podUID/CONTAINER
//
// It is empty off Linux.
package qos
