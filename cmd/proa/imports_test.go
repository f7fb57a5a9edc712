package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// The linter sees only direct imports. These cost megabytes at idle, whoever brings them in.
func TestHeavyPackagesStayOut(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, heavy := range []string{"k8s.io/client-go/kubernetes/scheme", "k8s.io/client-go/applyconfigurations", "k8s.io/apiserver/pkg/server"} {
		if slices.Contains(strings.Fields(string(output)), heavy) {
			t.Errorf("the program links %s", heavy)
		}
	}
}
