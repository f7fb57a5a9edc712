// Package deviceplugin takes on device plugins, follows their devices, and assigns those to containers.
package deviceplugin
