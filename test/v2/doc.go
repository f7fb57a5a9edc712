// Package v2 holds `make test-v2`, and the tests that need systemd as the machine's init. They
// change that machine and power it off, so they are built only with the tag "guest".
package v2
