package node

import (
	"testing"

	"k8s.io/utils/cpuset"
)

func TestCPUsAreTakenByWholeCoresAndThenFromBrokenOnes(t *testing.T) {
	cores := [][]int{{0, 4}, {1, 5}, {2, 6}, {3, 7}}
	for _, c := range []struct {
		free string
		n    int
		want string
	}{
		{"0-7", 2, "0,4"},
		{"1-7", 2, "1,5"},
		{"0-2,4-7", 1, "7"},
		{"1-7", 3, "1,4-5"},
		{"4-7", 2, "4-5"},
		{"4", 2, "4"},
	} {
		free, _ := cpuset.Parse(c.free)
		if got := takeCPUs(cores, free, c.n).String(); got != c.want {
			t.Errorf("%d of %s: got %s, want %s", c.n, c.free, got, c.want)
		}
	}
}
