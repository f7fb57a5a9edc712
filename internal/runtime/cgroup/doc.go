// Package cgroup makes, limits and removes control groups, on cgroup v1, v2 and hybrid
// hosts. It is empty off Linux.
package cgroup
