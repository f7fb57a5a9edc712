package controller

import (
	"fmt"
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	all := []Controller{{Name: "job-controller"}, {Name: "node-lifecycle-controller"}, {Name: "pod-garbage-collector-controller"}}
	for list, want := range map[string]string{
		"":                       "job node pod",
		"* -job-controller":      "node pod",
		"-podgc *":               "job node",
		"nodelifecycle job":      "job node",
		"-job":                   "",
		"* -jobs":                `there is no controller "jobs": choose from job-controller, node-lifecycle-controller, pod-garbage-collector-controller`,
		"* -job -node-lifecycle": "pod",
	} {
		chosen, err := Choose(all, strings.Fields(list))
		var names []string
		for _, each := range chosen {
			names = append(names, strings.Split(each.Name, "-")[0])
		}
		if got := strings.Join(names, " "); got != want && fmt.Sprint(err) != want {
			t.Errorf("%q: got %q, %v", list, got, err)
		}
	}
}
