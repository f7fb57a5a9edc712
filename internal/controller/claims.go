package controller

import (
	"github.com/proa-project/proa/internal/controller/attachdetach"
	"github.com/proa-project/proa/internal/controller/devicetaint"
	"github.com/proa-project/proa/internal/controller/ephemeralvolume"
	"github.com/proa-project/proa/internal/controller/resourceclaim"
	"github.com/proa-project/proa/internal/controller/volumebinder"
)

// ofClaims lists the controllers of storage and devices.
func ofClaims() []Controller {
	return []Controller{
		{"persistentvolume-binder-controller", "persistent-volume-binder", volumebinder.Run},
		{"persistentvolume-expander-controller", "expand-controller", volumebinder.RunExpander},
		{"persistentvolume-attach-detach-controller", "attachdetach-controller", attachdetach.Run},
		{"ephemeral-volume-controller", "ephemeral-volume-controller", ephemeralvolume.Run},
		{"resourceclaim-controller", "resource-claim-controller", resourceclaim.Run},
		{"device-taint-eviction-controller", "device-taint-eviction-controller", devicetaint.Run},
	}
}
