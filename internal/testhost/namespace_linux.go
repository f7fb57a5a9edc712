package testhost

import (
	"errors"
	"runtime"

	"github.com/vishvananda/netns"
)

// NewNamespace makes a network namespace, and stays out of it.
func NewNamespace() (namespace netns.NsHandle, err error) {
	err = elsewhere(func() (err error) {
		namespace, err = netns.New()
		return err
	})
	return namespace, err
}

// Within runs work in a network namespace. Goroutines that it starts are outside.
func Within(namespace netns.NsHandle, work func() error) error {
	return elsewhere(func() error {
		if err := netns.Set(namespace); err != nil {
			return err
		}
		return work()
	})
}

// elsewhere runs work on a thread that it may move, and brings the thread back.
func elsewhere(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	return errors.Join(work(), netns.Set(home), home.Close())
}
