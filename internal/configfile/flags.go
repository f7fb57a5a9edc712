package configfile

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	yamltree "go.yaml.in/yaml/v3"

	"github.com/proa-project/proa/internal/nearest"
)

// SetFlags sets flags from a YAML file that maps their names to values, or to lists of values.
// One that has been given already stays as it is, and the names in spare are passed over.
func SetFlags(path string, flags, spare *pflag.FlagSet) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	document, err := onlyNode(content)
	if err != nil {
		return fmt.Errorf("%w (a value that begins with @ or * must be in quotes)", err)
	} else if document == nil {
		return nil
	}
	settings := document.Content[0]
	if settings.Kind != yamltree.MappingNode {
		return fmt.Errorf("line %d: write each setting as `name: value`", settings.Line)
	}
	for i := 0; i < len(settings.Content); i += 2 {
		name := settings.Content[i]
		switch flag := flags.Lookup(name.Value); {
		case flag == nil && spare.Lookup(name.Value) != nil:
		case flag == nil || flag.Hidden || name.Value == "config" || name.Value == "help":
			return fmt.Errorf("line %d: there is no setting %q%s", name.Line, name.Value, nearest.Hint(strings.TrimLeft(name.Value, "-"), namesOf(flags, name.Value)))
		case !flag.Changed:
			if err := set(flags, flag, settings.Content[i+1]); err != nil {
				return fmt.Errorf("line %d: %w", name.Line, err)
			}
		}
	}
	return nil
}

func namesOf(flags *pflag.FlagSet, but string) (names []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && flag.Name != but {
			names = append(names, flag.Name)
		}
	})
	return names
}

func set(flags *pflag.FlagSet, flag *pflag.Flag, value *yamltree.Node) error {
	values := []*yamltree.Node{resolved(value)}
	if _, takesMany := flag.Value.(pflag.SliceValue); takesMany && values[0].Kind == yamltree.SequenceNode {
		values = values[0].Content
	}
	for _, each := range values {
		if each = resolved(each); each.Kind != yamltree.ScalarNode || each.Tag == "!!null" {
			return fmt.Errorf("%s needs a plain value, as it has on the command line", flag.Name)
		}
		if strings.HasPrefix(each.Value, "~/") {
			return fmt.Errorf("%s: write the path in full, since only a shell knows ~", flag.Name)
		}
		if err := flags.Set(flag.Name, each.Value); err != nil {
			return err
		}
	}
	return nil
}

func resolved(node *yamltree.Node) *yamltree.Node {
	if node.Alias != nil {
		return node.Alias
	}
	return node
}
