// Package mounts makes and ends mounts, and tells where they are.
package mounts
