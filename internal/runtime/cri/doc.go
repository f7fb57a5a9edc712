// Package cri runs Pods on a runtime that speaks the Container Runtime Interface, such as
// containerd or CRI-O.
//
// The runtime knows what runs. What has run is recorded here, so that it outlasts the
// runtime's own sandboxes:
//
//	DIR/node.json            the endpoint, and whether Pods may be on it
//	DIR/pods/UID/pod.json    the sandbox and the runs of its containers
//	DIR/pulled/ID            an image that this cluster brought, and so may collect
//
// All that is made on the runtime carries the cluster's ID as a label, and nothing else is touched.
package cri
