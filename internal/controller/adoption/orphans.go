package adoption

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/selection"
	"github.com/proa-project/proa/internal/object"
)

// Orphans returns the dependents that owner's selector lets it adopt. It is for an owner
// that keeps its own account of those that it has.
func (r *Relation[Owner, Dependent]) Orphans(reader client.Reader, owner Owner) []Dependent {
	found := client.List[Dependent](reader, object.Query{
		Namespace: owner.GetNamespace(), Index: orphansByAnchor, Value: selection.Anchor(r.selector(owner).MatchLabels),
	})
	if len(found) == 0 {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(r.selector(owner))
	if err != nil || departed(reader, owner) {
		return nil
	}
	return slices.DeleteFunc(found, func(d Dependent) bool { return !selector.Matches(labels.Set(d.GetLabels())) })
}
