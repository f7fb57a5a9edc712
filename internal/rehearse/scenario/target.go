package scenario

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// Zone stands for the label of a node's zone in a selector.
const Zone = "zone"

// Ref names an object of a built-in kind.
type Ref struct {
	Kind *kinds.Kind
	object.Key
}

// RefTo returns that of an object.
func RefTo(obj object.Object) Ref { return Ref{kinds.Of(obj), object.KeyOf(obj)} }

// String spells it as a Target does, leaving out the namespace default.
func (r Ref) String() string {
	name := r.Kind.Singular() + "/" + r.Name
	if r.Namespace == "" || r.Namespace == corev1.NamespaceDefault {
		return name
	}
	return r.Namespace + "/" + name
}

// Target is "all", a label selector, or [NAMESPACE/]KIND/NAME.
type Target struct {
	Place
	// Ref has no kind unless one object is named.
	Ref Ref
	// Selector is nil unless it is one.
	Selector labels.Selector
	text     string
}

// All reports whether it names everything.
func (t Target) All() bool { return t.Ref.Kind == nil && t.Selector == nil }

func (t Target) String() string { return t.text }

// parse takes the kinds that it may name, and whether it may be a "selector" or "all".
func (t *Target) parse(text string, takes []string) (err error) {
	t.text = text
	parts := strings.Split(text, "/")
	switch {
	case text == "all" && slices.Contains(takes, "all"):
		return nil
	case strings.ContainsAny(text, "=!(") && slices.Contains(takes, "selector"):
		if t.Selector, err = labels.Parse(text); err != nil {
			return fmt.Errorf("%q is not a label selector: %w", text, err)
		}
		return nil
	case len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, ""):
		return fmt.Errorf("cannot read %q: write %s", text, forms(takes))
	case len(parts) == 3:
		t.Ref.Namespace, parts = parts[0], parts[1:]
	}
	word := strings.ToLower(parts[0])
	for _, kind := range kinds.Builtin {
		if slices.Contains(takes, kind.Singular()) && (word == kind.Singular() || word == kind.Plural || word == kind.Singular()+"."+kind.Group || slices.Contains(kind.ShortNames, word)) {
			if t.Ref.Kind, t.Ref.Name = kind, parts[1]; !kind.Namespaced && t.Ref.Namespace != "" {
				return fmt.Errorf("a %s has no namespace: write %s", kind.Singular(), forms(takes))
			}
			return nil
		}
	}
	return fmt.Errorf("it does not take the kind %q%s", parts[0], Choose(word, slices.DeleteFunc(slices.Clone(takes), func(s string) bool { return s == "all" || s == "selector" })))
}

func forms(takes []string) string {
	text := takes[0] + "/NAME"
	if slices.Contains(takes, "selector") && takes[0] == "node" {
		text += ", or a selector such as zone=b"
	} else if slices.Contains(takes, "selector") {
		text += ", or a selector such as app=web"
	}
	if slices.Contains(takes, "all") {
		text += ", or all"
	}
	return text
}

// NodeLabels returns those that a selector of nodes sees.
func NodeLabels(node *corev1.Node) labels.Set {
	if zone, has := node.Labels[corev1.LabelTopologyZone]; has {
		return labels.Merge(labels.Set{Zone: zone}, node.Labels)
	}
	return node.Labels
}

// HasNode is for a Target of nodes.
func (t Target) HasNode(node *corev1.Node) bool {
	return t.All() || t.Ref.Name == node.Name || t.Selector != nil && t.Selector.Matches(NodeLabels(node))
}
