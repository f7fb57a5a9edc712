package ownership

import (
	"errors"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-project/proa/internal/object"
)

// thisWrite is the key under which the fields of one update are gathered. No manager's is like it.
const thisWrite = "this write"

// updateCustom is update for a custom object. Each manager's fields are compared in the
// version that it wrote them in.
func (ms managers) updateCustom(old, obj object.Object, w Writer) (managers, error) {
	t, kind := w.typeOf(obj)
	if old == nil {
		old = &object.Custom{}
	}
	from, err := typedValue(t, bare(old, kind))
	if err != nil {
		return nil, err
	}
	to, err := typedValue(t, bare(obj, kind))
	if err != nil {
		return nil, err
	}
	updater, before := w.updater(obj, ms)
	_, after, err := updater.Update(from, to, fieldpath.APIVersion(w.APIVersion), before, thisWrite)
	if err != nil {
		return nil, err
	}
	for i := range ms {
		ms[i].fields = ms[i].fields.replace(pathsOf(after, ms[i].key()))
	}
	if written := pathsOf(after, thisWrite).Difference(unowned()); !written.Empty() {
		var author *manager
		ms, author = ms.including(w.identity(byUpdate), w.APIVersion)
		author.fields, author.time = author.fields.with(written), stamp(w.Time)
	}
	return ms.owning().capped(), nil
}

// customVersions is the converter for a custom kind, whose versions may differ in any way.
type customVersions struct {
	writer Writer
	like   object.Object
}

// errVersionGone makes the managers of that version lose their fields.
var errVersionGone = errors.New("the definition no longer has this version")

func (c customVersions) Convert(v *typed.TypedValue, version fieldpath.APIVersion) (*typed.TypedValue, error) {
	if whole, _ := v.AsValue().Unstructured().(map[string]any); whole["apiVersion"] == string(version) {
		return v, nil
	}
	obj, err := objectLike(c.like, v)
	if err != nil {
		return nil, err
	}
	converted, t, err := c.writer.Convert(obj.(*object.Custom), string(version))
	switch {
	case err != nil:
		return nil, err
	case converted == nil:
		return nil, errVersionGone
	case converted == obj:
		return v, nil
	}
	return typedValue(t, converted)
}

func (customVersions) IsMissingVersionError(err error) bool { return errors.Is(err, errVersionGone) }
