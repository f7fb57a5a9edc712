// Package logind holds up the machine's shutdown, so that Pods can stop first. It is empty
// off Linux.
package logind
