//go:build !linux

package main

import "log"

func main() { log.Fatal("the benchmark reads memory and CPU time from /proc, so it needs Linux") }
