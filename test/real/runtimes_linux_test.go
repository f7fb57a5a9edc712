package real

import (
	"flag"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// onContainerd runs the tests on containerd in place of the built-in runtime.
var onContainerd = os.Getenv("PROA_TEST_RUNTIME") == "containerd"

// notOnContainerd has the tests that are left out of that run, and why.
var notOnContainerd = map[string]string{
	"TestUpNamesAMissingRuntimeAndLoadRefusesACorruptArchive": "it is about crun and Proa's image store",
	"TestPodsComeBackAfterTheSupervisorIsKilled":              "there is no supervisor",
	"TestDownPurgeLeavesNothing":                              "it surveys the host before containerd starts; TestPodsRunOnACRIRuntime does so after",
	"TestThreeNodesMakeOneNetwork":                            "nodes on one machine cannot share a CRI runtime",
	"TestLoadBringsPodsAndThenANode":                          "nodes on one machine cannot share a CRI runtime",
	"TestARealPoolKeepsItsNodeWithoutAStore":                  "nodes on one machine cannot share a CRI runtime",
	"TestMachinesJoinAndLeave":                                "the test host has one containerd",
	"TestThreeServersOutliveFaults":                           "the test host has one containerd",
	"TestTheEmbeddedStoreOutlivesFaults":                      "it has no real node",
	"TestRehearseFromTheCommandLine":                          "it has no real node",
	"TestPodsAreLinkedByACNIPlugin":                           "containerd has its own CNI configuration",
	"TestTwoClustersOfSeveralNodesShareAHost":                 "nodes on one machine cannot share a CRI runtime",
	"TestALaterStartWithLessLeavesNothingStale":               "nodes on one machine cannot share a CRI runtime",
	"TestAnAdministratorCanSaveAndRestoreTheFirewall":         "its Pods are on links of containerd's",
	"TestACopyStaysWithItsDataAndAPauseEndsWithProa":          "nodes on one machine cannot share a CRI runtime",
	"TestDrivers/dra":                                         "containerd 1.6 has no CDI",
	"TestImages/commands":                                     "CRI can neither load an image nor take away one of its tags",
	"TestIsolationStreamsAndLogs/capabilities":                "containerd 1.6 leaves /sys read-only in this Pod's privileged container",
}

func leaveOutWhatContainerdCannotPass() {
	if !onContainerd {
		return
	}
	var patterns []string
	for _, name := range slices.Sorted(maps.Keys(notOnContainerd)) {
		patterns = append(patterns, "^"+strings.NewReplacer("/", "$/^", " ", "_").Replace(name)+"$")
	}
	if err := flag.Set("test.skip", strings.Join(patterns, "|")); err != nil {
		panic(err)
	}
}

// forContainerd adapts a command of proa to the cluster's containerd. If it returns a command
// too, that is to run in proa's place.
func (c *cluster) forContainerd(args []string) ([]string, *exec.Cmd) {
	switch {
	case c.containerd == nil:
	case args[0] == "up" && (slices.Contains(args, "--nodes") || !slices.Contains(args, "--sim-nodes")):
		return slices.Concat(args[:1], []string{"--container-runtime-endpoint", c.containerd.Endpoint}, args[1:]), nil
	case len(args) == 3 && args[0] == "image" && args[1] == "load":
		return nil, c.containerd.Command("images", "import", args[2])
	}
	return args, nil
}
