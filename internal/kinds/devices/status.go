package devices

import (
	"path"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

func allocated(status *resourcev1.ResourceClaimStatus, d resourcev1.AllocatedDeviceStatus) bool {
	return status.Allocation != nil && slices.ContainsFunc(status.Allocation.Devices.Results, func(r resourcev1.DeviceRequestAllocationResult) bool {
		return r.Driver == d.Driver && r.Pool == d.Pool && r.Device == d.Device && string(ptr.Deref(r.ShareID, "")) == ptr.Deref(d.ShareID, "")
	})
}

// ForgetReleased drops what drivers reported of the devices that a claim has just given up.
func ForgetReleased(status, old *resourcev1.ResourceClaimStatus) {
	status.Devices = slices.DeleteFunc(status.Devices, func(d resourcev1.AllocatedDeviceStatus) bool { return allocated(old, d) && !allocated(status, d) })
}

// CheckStatus checks a claim's allocation, its users, and the drivers' reports.
func CheckStatus(errs *check.Errors, at *field.Path, claim *resourcev1.ResourceClaim, old *resourcev1.ResourceClaimStatus) {
	status, users := &claim.Status, sets.Set[string]{}
	each(errs, at.Child("reservedFor"), status.ReservedFor, resourcev1.ResourceClaimReservedForMaxSize, func(at *field.Path, user resourcev1.ResourceClaimConsumerReference) {
		errs.Present(at.Child("resource"), user.Resource)
		errs.Present(at.Child("name"), user.Name)
		errs.Present(at.Child("uid"), string(user.UID))
		if check.Repeats(users, string(user.UID)) {
			errs.Duplicate(at, user.UID)
		}
	})
	switch {
	case len(status.ReservedFor) > 0 && status.Allocation == nil:
		errs.Forbidden(at.Child("reservedFor"), "may not be specified when `allocated` is not set")
	case claim.DeletionTimestamp != nil && !sets.New(old.ReservedFor...).HasAll(status.ReservedFor...):
		errs.Forbidden(at.Child("reservedFor"), "new entries may not be added while `deallocationRequested` or `deletionTimestamp` are set")
	}
	if status.Allocation != nil && old.Allocation != nil {
		check.Frozen(errs, at.Child("allocation"), status.Allocation, old.Allocation)
	} else if status.Allocation != nil {
		checkAllocation(errs, at.Child("allocation"), status.Allocation, requestNames(&claim.Spec))
	}
	reported := sets.Set[string]{}
	for i, device := range status.Devices {
		at, id := at.Child("devices").Index(i), path.Join(device.Driver, device.Pool, device.Device, ptr.Deref(device.ShareID, ""))
		if check.Repeats(reported, id) {
			errs.Duplicate(at, id)
		}
		if !allocated(status, device) {
			errs.Invalid(at, id, "must be an allocated device in the claim")
		}
		checkReport(errs, at, device)
	}
}

func checkAllocation(errs *check.Errors, at *field.Path, allocation *resourcev1.AllocationResult, requests sets.Set[string]) {
	if allocation.NodeSelector != nil {
		errs.Add(podspec.ValidateNodeSelector(at.Child("nodeSelector"), allocation.NodeSelector)...)
	}
	each(errs, at.Child("devices", "results"), allocation.Devices.Results, resourcev1.AllocationResultsMaxSize, func(at *field.Path, r resourcev1.DeviceRequestAllocationResult) {
		checkReference(errs, at.Child("request"), r.Request, requests)
		errs.DriverName(at.Child("driver"), r.Driver)
		checkPoolName(errs, at.Child("pool"), r.Pool)
		errs.Text(at.Child("device"), r.Device, content.IsDNS1123Label)
		checkBinding(errs, at, r.BindingConditions, r.BindingFailureConditions)
	})
	each(errs, at.Child("devices", "config"), allocation.Devices.Config, 2*resourcev1.DeviceConfigMaxSize, func(at *field.Path, c resourcev1.DeviceAllocationConfiguration) {
		check.RequiredOneOf(errs, at.Child("source"), c.Source, resourcev1.AllocationConfigSourceClaim, resourcev1.AllocationConfigSourceClass)
		checkReferences(errs, at, c.Requests, requests)
		checkConfig(errs, at, c.DeviceConfiguration)
	})
}

func checkReport(errs *check.Errors, at *field.Path, device resourcev1.AllocatedDeviceStatus) {
	errs.AtMost(at.Child("conditions"), len(device.Conditions), resourcev1.AllocatedDeviceStatusMaxConditions)
	errs.Conditions(at.Child("conditions"), device.Conditions)
	if device.Data != nil && len(device.Data.Raw) > 0 {
		checkOpaque(errs, at.Child("data"), device.Data.Raw)
	}
	if network := device.NetworkData; network != nil {
		at, seen := at.Child("networkData"), sets.Set[string]{}
		errs.MaxLength(at.Child("interfaceName"), network.InterfaceName, resourcev1.NetworkDeviceDataInterfaceNameMaxLength)
		errs.MaxLength(at.Child("hardwareAddress"), network.HardwareAddress, resourcev1.NetworkDeviceDataHardwareAddressMaxLength)
		each(errs, at.Child("ips"), network.IPs, resourcev1.NetworkDeviceDataMaxIPs, func(at *field.Path, address string) {
			errs.Add(validation.IsValidInterfaceAddress(at, address)...)
			if check.Repeats(seen, address) {
				errs.Duplicate(at, address)
			}
		})
	}
}
