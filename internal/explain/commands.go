package explain

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/object"
)

// tree is a part of a manifest or a patch.
type tree = map[string]any

func nested(value any, path ...string) tree {
	if len(path) > 1 {
		value = nested(value, path[1:]...)
	}
	return tree{path[0]: value}
}

func kubectl(namespace string, args ...string) Command {
	if namespace != "" {
		args = append([]string{"-n", namespace}, args...)
	}
	return Command{Args: args}
}

// on returns a command about an object, which follows the words of the verb.
func on(obj object.Object, verb string, more ...string) Command {
	ref := refTo(obj)
	name := ref.String()
	if _, is := obj.(*object.Custom); is { // another group may have a kind of that name
		name = strings.ToLower(ref.Kind) + "." + ref.Group + "/" + ref.Name
	}
	return kubectl(ref.Namespace, slices.Concat(strings.Fields(verb), []string{name}, more)...)
}

func compact(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was made of JSON's own types
	return strings.TrimSpace(text.String())
}

func patch(obj object.Object, value any, path ...string) Command {
	return on(obj, "patch", "--type=merge", "-p", compact(nested(value, path...)))
}

// replace changes one value in a list, which a merge patch would have to repeat whole.
func replace(obj object.Object, pointer string, value any) Command {
	op := "add" // which also sets a field that is not there, but would insert an item
	if _, err := strconv.Atoi(path.Base(pointer)); err == nil {
		op = "replace"
	}
	return on(obj, "patch", "--type=json", "-p", compact([]tree{{"op": op, "path": pointer, "value": value}}))
}

func create(apiVersion, kind string, key object.Key, content tree) Command {
	manifest := tree{"apiVersion": apiVersion, "kind": kind, "metadata": tree{"name": key.Name}}
	maps.Copy(manifest, content)
	command := kubectl(key.Namespace, "create", "-f", "-")
	text, _ := yaml.Marshal(manifest) // likewise
	command.Input = string(text)
	return command
}

// createNamed is `kubectl create`. It gives no command for a name that nothing can have, which might pass for a flag.
func createNamed(kind string, key object.Key, flags ...string) []Command {
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return nil
	}
	return []Command{kubectl(key.Namespace, slices.Concat(strings.Fields("create "+kind), []string{key.Name}, flags)...)}
}

// remake replaces an object whose fields cannot change with a patched copy.
func remake(obj object.Object, change tree) []Command {
	return []Command{on(obj, "patch", "--dry-run=client", "-o=json", "-p", compact(change)), {Args: []string{"replace", "--force", "-f", "-"}, Piped: true}}
}

func scale(obj object.Object, replicas int32) Command {
	return on(obj, "scale", fmt.Sprint("--replicas=", replicas))
}
