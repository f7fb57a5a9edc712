package admission

import (
	"os"
	"strings"
	"testing"
)

func fieldsOf[T any](gaps []gap[T]) (fields []string) {
	for _, g := range gaps {
		fields = append(fields, g.field)
	}
	return fields
}

func TestWhateverIsWarnedOfIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/compatibility.md")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, fields := range [][]string{
		fieldsOf(podGaps), fieldsOf(containerGaps), fieldsOf(serviceGaps), fieldsOf(volumeGaps), fieldsOf(driverGaps), fieldsOf(deviceClassGaps),
	} {
		names = append(names, fields...)
	}
	for resource := range idleKinds {
		names = append(names, map[bool]string{true: resource.Group, false: resource.Resource}[resource.Resource == ""])
	}
	for _, name := range names {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("docs/compatibility.md does not list `%s`", name)
		}
	}
}
