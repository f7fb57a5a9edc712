package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

// DevicesAnnotation lists a node's devices, with commas between entries such as
// "gpu.example.com:4:model=a100:memory=80Gi".
const DevicesAnnotation = "sim.proa/devices"

// parseDevices returns a spec for each driver, without its node.
func parseDevices(text string) (specs []resourcev1.ResourceSliceSpec, err error) {
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		driver, count, device, err := parseEntry(strings.TrimSpace(entry))
		if err != nil {
			return nil, fmt.Errorf("%q: %w", entry, err)
		}
		at := slices.IndexFunc(specs, func(spec resourcev1.ResourceSliceSpec) bool { return spec.Driver == driver })
		if at < 0 {
			at, specs = len(specs), append(specs, resourcev1.ResourceSliceSpec{Driver: driver})
		}
		spec := &specs[at]
		if count > resourcev1.ResourceSliceMaxDevices-len(spec.Devices) {
			return nil, fmt.Errorf("%q: a node has at most %d devices of a driver", entry, resourcev1.ResourceSliceMaxDevices)
		}
		for range count {
			device.Name = fmt.Sprint("device-", len(spec.Devices))
			spec.Devices = append(spec.Devices, device)
		}
	}
	return specs, nil
}

func parseEntry(entry string) (driver string, count int, device resourcev1.Device, err error) {
	parts := append(strings.Split(entry, ":"), "")
	if count, err = strconv.Atoi(parts[1]); err != nil || count < 1 {
		return "", 0, device, errors.New("write it as DRIVER:COUNT[:NAME=VALUE]..., as in gpu.example.com:4:memory=80Gi")
	}
	if driver = parts[0]; len(content.IsDNS1123Subdomain(driver)) > 0 || len(driver) > resourcev1.DriverNameMaxLength {
		return "", 0, device, errors.New("a driver has a name such as gpu.example.com")
	}
	device.Attributes, device.Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{}, map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{}
	for i, pair := range parts[2 : len(parts)-1] {
		name, value, _ := strings.Cut(pair, "=")
		if value == "" || len(content.IsCIdentifier(name)) > 0 || len(name) > resourcev1.DeviceMaxIDLength || len(value) > resourcev1.DeviceAttributeMaxValueLength {
			return "", 0, device, fmt.Errorf("%q is not a short NAME=VALUE whose name has only letters, digits and _", pair)
		}
		key := resourcev1.QualifiedName(name)
		if number, err := strconv.ParseInt(value, 10, 64); err == nil {
			device.Attributes[key] = resourcev1.DeviceAttribute{IntValue: &number}
		} else if amount, err := parseAmount(value); err == nil {
			device.Capacity[key] = resourcev1.DeviceCapacity{Value: amount}
		} else if value == "true" || value == "false" {
			device.Attributes[key] = resourcev1.DeviceAttribute{BoolValue: new(value == "true")}
		} else {
			device.Attributes[key] = resourcev1.DeviceAttribute{StringValue: &value}
		}
		if n := len(device.Attributes) + len(device.Capacity); n != i+1 || n > resourcev1.ResourceSliceMaxAttributesAndCapacitiesPerDevice {
			return "", 0, device, fmt.Errorf("%s is set twice, or is one too many", name)
		}
	}
	return driver, count, device, nil
}

// parseAmount takes a number with a unit, such as 80Gi, and not a name such as "M" or a version.
func parseAmount(text string) (resource.Quantity, error) {
	if number := strings.TrimRight(text, "kKMGTPi"); number == text || number == "" || strings.Trim(number, "0123456789.") != "" {
		return resource.Quantity{}, resource.ErrFormatWrong
	}
	return wire.ParseQuantity(text)
}

// publishDevices stands in for the drivers that an annotation names. Like them, it undoes edits.
func publishDevices(env *loop.Env) {
	queue := loop.NewQueue(env, func(name string) loop.Plan { return decideDevices(env, name) })
	loop.Watch(env, client.Scope{}, func(old, node *corev1.Node) {
		if node != nil && devicesOf(old) != devicesOf(node) {
			queue.Add(node.Name)
		}
	})
	loop.Watch(env, client.Scope{}, func(old, slice *resourcev1.ResourceSlice) {
		if slice = cmp.Or(old, slice); slice.Labels[Label] == "true" && slice.Spec.NodeName != nil {
			queue.Add(*slice.Spec.NodeName)
		}
	})
	loop.Watch(env, client.Scope{}, func(_, _ *resourcev1.DeviceClass) {})
}

func devicesOf(node *corev1.Node) string {
	if !Simulated(node) {
		return ""
	}
	return node.Annotations[DevicesAnnotation]
}

// SlicesOf returns those that a simulated node is to have.
func SlicesOf(node *corev1.Node) ([]*resourcev1.ResourceSlice, error) {
	specs, err := parseDevices(devicesOf(node))
	all := make([]*resourcev1.ResourceSlice, len(specs))
	for i, spec := range specs {
		name := node.Name
		spec.NodeName, spec.Pool = &name, resourcev1.ResourcePool{Name: name, Generation: 1, ResourceSliceCount: 1}
		all[i] = &resourcev1.ResourceSlice{Spec: spec, ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("%.180s-%s-%08x", name, spec.Driver, crc32.ChecksumIEEE([]byte(name+"/"+spec.Driver))), Labels: map[string]string{Label: "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: node.UID, Controller: new(true)}},
		}}
	}
	return all, err
}

// ClassOf returns the class of all the devices of a simulated driver.
func ClassOf(driver string) *resourcev1.DeviceClass {
	all := resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: "device.driver == " + strconv.Quote(driver)}}
	return &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: driver}, Spec: resourcev1.DeviceClassSpec{Selectors: []resourcev1.DeviceSelector{all}}}
}

func decideDevices(env *loop.Env, name string) loop.Plan {
	node := client.Get[*corev1.Node](env, object.Key{Name: name})
	all, err := SlicesOf(node)
	if err != nil {
		return loop.Plan{} // mistakeIn tells of it
	}
	var steps []loop.Step
	stale := client.List[*resourcev1.ResourceSlice](env, client.Scope{Node: name}.Query())
	stale = slices.DeleteFunc(stale, func(slice *resourcev1.ResourceSlice) bool { return slice.Labels[Label] != "true" })
	for _, wanted := range all {
		spec := wanted.Spec
		stale = slices.DeleteFunc(stale, func(slice *resourcev1.ResourceSlice) bool { return slice.Name == wanted.Name })
		if found := client.Get[*resourcev1.ResourceSlice](env, object.KeyOf(wanted)); found == nil {
			steps = append(steps, loop.Write(client.Create(wanted)))
		} else if !object.Equal(found.Spec, spec) || found.Labels[Label] != "true" || !metav1.IsControlledBy(found, node) {
			wanted.ResourceVersion = found.ResourceVersion
			steps = append(steps, loop.Write(client.Update(wanted)))
		}
		if client.Get[*resourcev1.DeviceClass](env, object.Key{Name: spec.Driver}) == nil {
			steps = append(steps, loop.Write(client.Create(ClassOf(spec.Driver))))
		}
	}
	for _, slice := range stale {
		steps = append(steps, loop.Write(client.Delete(slice)))
	}
	return loop.Do(steps...)
}
