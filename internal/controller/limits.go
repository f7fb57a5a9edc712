package controller

import (
	"github.com/proa-project/proa/internal/controller/resourcequota"
	"github.com/proa-project/proa/internal/controller/storageprotection"
)

// ofLimits lists the controllers that complete the work of admission.
func ofLimits() []Controller {
	return []Controller{
		{"resourcequota-controller", "resourcequota-controller", resourcequota.Run},
		{"persistentvolume-protection-controller", "pv-protection-controller", storageprotection.Volumes},
		{"persistentvolumeclaim-protection-controller", "pvc-protection-controller", storageprotection.Claims},
		{"volumeattributesclass-protection-controller", "volumeattributesclass-protection-controller", storageprotection.AttributesClasses},
	}
}
