package cgroup

import (
	"fmt"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// LimitDevices applies device rules to a new v1 group.
func (g Group) LimitDevices(rules []specs.LinuxDeviceCgroup) error {
	for _, rule := range rules {
		file := "devices.deny"
		if rule.Allow {
			file = "devices.allow"
		}
		if err := g.need(file, deviceRule(rule)); err != nil {
			return err
		}
	}
	return nil
}

func deviceRule(rule specs.LinuxDeviceCgroup) string {
	if rule.Type == "" {
		return "a"
	}
	number := func(n *int64) string {
		if n == nil {
			return "*"
		}
		return strconv.FormatInt(*n, 10)
	}
	return fmt.Sprintf("%s %s:%s %s", rule.Type, number(rule.Major), number(rule.Minor), rule.Access)
}
