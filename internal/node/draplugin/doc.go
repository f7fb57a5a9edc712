// Package draplugin has DRA drivers prepare the devices of a Pod's claims, and undo that after its last user.
package draplugin
