// Bench measures Proa's speed and, in the same run and with the same client, that of any
// other cluster. It prints both figures, their ratio, and whether Proa meets its target.
//
//	sudo go run ./bench -proa bin/proa
//	sudo go run ./bench -proa bin/proa -peer './start-other $DIR' -image busybox:1 -archive busybox.tar
//
// Each trial starts a fresh cluster, alone on a private host. Without root there is no such
// host and no real node, and the rows that need one are left out. It runs on Linux only.
package main
