package controller

import (
	"fmt"
	"slices"
	"strings"
)

// oldNames are upstream's earlier names, where they are more than the present one without
// its dashes and its last word.
var oldNames = map[string]string{
	"attachdetach":                         "persistentvolume-attach-detach-controller",
	"csrapproving":                         "certificatesigningrequest-approving-controller",
	"csrcleaner":                           "certificatesigningrequest-cleaner-controller",
	"csrsigning":                           "certificatesigningrequest-signing-controller",
	"endpoint":                             "endpoints-controller",
	"horizontalpodautoscaling":             "horizontal-pod-autoscaler-controller",
	"legacy-service-account-token-cleaner": "legacy-serviceaccount-token-cleaner-controller",
	"podgc":                                "pod-garbage-collector-controller",
	"pv-protection":                        "persistentvolume-protection-controller",
	"pvc-protection":                       "persistentvolumeclaim-protection-controller",
	"root-ca-cert-publisher":               "root-ca-certificate-publisher-controller",
}

func essence(name string) string {
	return strings.ReplaceAll(strings.TrimSuffix(name, "-controller"), "-", "")
}

// Find returns the controller of a name, old or new.
func Find(all []Controller, name string) (Controller, error) {
	var names []string
	for _, each := range all {
		if essence(each.Name) == essence(name) || each.Name == oldNames[name] {
			return each, nil
		}
		names = append(names, each.Name)
	}
	slices.Sort(names)
	return Controller{}, fmt.Errorf("there is no controller %q: choose from %s", name, strings.Join(names, ", "))
}

// Choose reads a list such as "*", "-job-controller": "*" is all, a name adds one, and a
// dash before it leaves it out. The empty list is "*".
func Choose(all []Controller, list []string) ([]Controller, error) {
	said := map[string]bool{}
	for _, word := range list {
		if word != "*" {
			name, out := strings.CutPrefix(word, "-")
			found, err := Find(all, name)
			if err != nil {
				return nil, err
			}
			said[found.Name] = !out
		}
	}
	rest := len(list) == 0 || slices.Contains(list, "*")
	return slices.DeleteFunc(slices.Clone(all), func(each Controller) bool {
		on, named := said[each.Name]
		return !on && (named || !rest)
	}), nil
}
