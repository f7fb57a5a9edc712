package deployment

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// rollBack answers the annotation with which clients older than `kubectl rollout undo` ask
// for a revision, 0 being the one before the latest. It returns no stages if none asks.
func (r *rollout) rollBack() loop.Plan {
	d := r.stored
	asked, set := d.Annotations[appsv1.DeprecatedRollbackTo]
	if !set || d.Spec.Paused {
		return loop.Plan{}
	}
	number, err := strconv.Atoi(asked)
	if err != nil {
		return loop.Plan{}
	}
	answered := object.Shallow(d)
	answered.Annotations = maps.Clone(d.Annotations)
	delete(answered.Annotations, appsv1.DeprecatedRollbackTo)

	newestFirst := slices.SortedFunc(slices.Values(r.members), func(a, b *member) int { return cmp.Compare(revisionOf(b.stored), revisionOf(a.stored)) })
	i := slices.IndexFunc(newestFirst, func(m *member) bool { return number == 0 && m != r.current || revisionOf(m.stored) == number })
	var outcome loop.Event
	switch {
	case i < 0:
		outcome = loop.Warning(d, "DeploymentRollbackRevisionNotFound", "Unable to find the revision to rollback to.")
	case newestFirst[i] == r.current:
		outcome = loop.Warning(d, "DeploymentRollbackTemplateUnchanged", "The rollback revision contains the same template as current deployment %q", d.Name)
	default:
		rs := newestFirst[i].stored
		answered.Spec.Template = rs.Spec.Template
		answered.Spec.Template.Labels = maps.Clone(rs.Spec.Template.Labels)
		delete(answered.Spec.Template.Labels, hashLabel)
		maps.DeleteFunc(answered.Annotations, func(key, _ string) bool { return passedOn(key) })
		passOn(answered.Annotations, rs.Annotations)
		outcome = loop.Normal(d, "DeploymentRollback", "Rolled back deployment %q to revision %d", d.Name, revisionOf(rs))
	}
	return loop.Do(loop.Write(client.Update(answered))).Then(loop.Record(outcome))
}
