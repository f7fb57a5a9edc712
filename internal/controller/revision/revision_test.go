package revision

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
)

func subject(image string) Subject {
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "app", Image: image}}, TerminationGracePeriodSeconds: new(int64(1<<53 + 1)),
	}}
	return Subject{
		Owner: &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "agent"}}, Template: template, HashLabel: "hash",
		SetCollisions: func(count *int32) client.Write {
			return client.UpdateStatus(&appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{CollisionCount: count}})
		},
	}
}

func revisionOf(image string, number int64) *appsv1.ControllerRevision {
	s := subject(image)
	return s.draft(encode(s.Template), number)
}

func TestDataIsAPatchWithSortedKeys(t *testing.T) {
	const want = `{"spec":{"template":{"$patch":"replace","metadata":{},"spec":{"containers":[{"image":"a","name":"app","resources":{}}],` +
		`"terminationGracePeriodSeconds":9007199254740993}}}}`
	if got := string(revisionOf("a", 1).Data.Raw); got != want {
		t.Errorf("got %s", got)
	}
}

// occupant answers every Get with one object.
type occupant struct {
	client.Reader
	obj object.Object
}

func (o occupant) Get(object.Resource, object.Key) object.Object { return o.obj }

func TestRecord(t *testing.T) {
	type revisions = []*appsv1.ControllerRevision
	respelled := revisionOf("a", 3)
	respelled.Data.Raw = []byte(strings.Replace(string(respelled.Data.Raw), `"metadata":{}`, `"metadata": {"creationTimestamp": null}`, 1))
	for _, c := range []struct {
		owned revisions
		taken object.Object
		want  string
	}{
		{nil, nil, "create 1"},
		{revisions{revisionOf("b", 7), revisionOf("c", 2)}, nil, "create 8"},
		{revisions{revisionOf("a", 2), revisionOf("b", 1)}, nil, "latest 2 after 1"},
		{revisions{revisionOf("a", 1), revisionOf("b", 2)}, nil, "update 3"},
		{revisions{respelled}, nil, "latest 3 after 0"},
		{nil, revisionOf("a", 4), "latest 4 after 0"},
		{nil, revisionOf("b", 4), "collisions 1"},
	} {
		var got string
		if history, steps := Record(occupant{obj: c.taken}, subject("a"), c.owned); len(steps) == 0 {
			got = fmt.Sprint("latest ", history.Latest.Revision, " after ", len(history.Older))
		} else if r, is := steps[0].Write.Object.(*appsv1.ControllerRevision); is {
			got = fmt.Sprint(steps[0].Write.Verb, " ", r.Revision)
		} else {
			got = fmt.Sprint("collisions ", *steps[0].Write.Object.(*appsv1.DaemonSet).Status.CollisionCount)
		}
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestNames(t *testing.T) {
	template := subject("a").Template
	hash := Hash(template, nil)
	if hash != Hash(template, new(int32)) || hash == Hash(template, new(int32(1))) || hash != HashOf(revisionOf("a", 1)) {
		t.Errorf("only a collision should change the hash %s", hash)
	}
	for _, owner := range []string{strings.Repeat("a.", 126) + "a", "a" + strings.Repeat("a.", 125) + "a"} {
		if problems := validation.IsDNS1123Subdomain(Name(owner, hash)); len(problems) > 0 {
			t.Error(problems)
		}
	}
}
