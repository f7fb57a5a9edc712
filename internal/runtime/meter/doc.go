// Package meter reads what a machine has, and what it and its Pods use, for any runtime. It
// reads only when asked. It is empty off Linux.
package meter
