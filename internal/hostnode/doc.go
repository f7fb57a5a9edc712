// Package hostnode makes this machine a cluster's real node: it puts the node agent together
// with the oci runtime, the host's network, the Service proxy and DNS.
package hostnode
