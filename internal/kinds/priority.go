package kinds

import "slices"

// The priorities of Proa's own versions, against which those of APIServices are ranked.
const (
	BuiltinVersionPriority = 15
	CustomVersionPriority  = 100
)

// GroupPriority ranks a group that Proa serves. Built-in groups fall in the order of Builtin,
// within upstream's band, and custom ones come far below.
func GroupPriority(group string) int32 {
	const highest, step, custom = 18000, 10, 1000
	if i := slices.IndexFunc(Builtin, func(kind *Kind) bool { return kind.Group == group }); i >= 0 {
		return int32(highest - step*i)
	}
	return custom
}
