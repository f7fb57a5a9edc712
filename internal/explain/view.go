package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// view is a client.Reader that fetches what it is asked for, once.
type view struct {
	ctx    context.Context
	source Source
	types  inspect.Types
	// wide is set if most namespaces will be needed, so that one list of them all is cheaper.
	wide bool

	lists   map[scope]listed
	singles map[scope]single
	asked   map[object.Resource]int
	// unseen says what could not be read. misses counts the reads that it has left without an answer.
	unseen []string
	misses int
	// broken is an error that is no answer of the server's.
	broken error
}

type scope struct {
	resource object.Resource
	object.Key
}

type listed struct {
	table *store.Table
	err   error
}

type single struct {
	obj object.Object
	err error
}

func newView(ctx context.Context, source Source, types inspect.Types) *view {
	return &view{ctx: ctx, source: source, types: types, lists: map[scope]listed{}, singles: map[scope]single{}, asked: map[object.Resource]int{}}
}

func (v *view) miss(what string, err error) {
	v.misses++
	reason := err.Error()
	if apierrors.IsForbidden(err) {
		reason = "you have no right to"
	} else if !errors.As(err, new(apierrors.APIStatus)) {
		v.broken = cmp.Or(v.broken, err)
	}
	if text := what + ": " + reason; !slices.Contains(v.unseen, text) {
		v.unseen = append(v.unseen, text)
	}
}

// sees reports whether every read of look got an answer.
func (v *view) sees(look func()) bool {
	before := v.misses
	look()
	return v.misses == before
}

// load returns a table that holds at least a namespace's objects. That of a resource which is not served is empty.
func (v *view) load(resource object.Resource, namespace string) (*store.Table, error) {
	t, served := v.types.Of(resource)
	if all, tried := v.lists[scope{resource: resource}]; !t.Namespaced {
		namespace = ""
	} else if namespace != "" && (tried && all.err == nil || !tried && v.wide) {
		if table, err := v.load(resource, ""); err == nil {
			return table, nil
		}
	}
	place := scope{resource, object.Key{Namespace: namespace}}
	found, tried := v.lists[place]
	if !tried {
		var objects []object.Object
		if found = (listed{store.NewTable(), v.broken}); served && found.err == nil {
			objects, _, found.err = v.source.List(v.ctx, t, namespace)
		}
		for _, obj := range objects {
			found.table.Put(object.KeyOf(obj), store.NewRecord(obj, 0), 0)
		}
		v.lists[place] = found
	}
	return found.table, found.err
}

// List implements client.Reader.
func (v *view) List(resource object.Resource, q object.Query) (objects []object.Object) {
	table, err := v.load(resource, q.Namespace)
	if err != nil {
		where := ""
		if t, _ := v.types.Of(resource); t.Namespaced {
			where = " in " + cmp.Or(q.Namespace, "all namespaces")
		}
		v.miss("list "+resource.String()+where, err)
	}
	for _, record := range table.List(q) {
		objects = append(objects, record.Object())
	}
	return objects
}

// Get implements client.Reader.
func (v *view) Get(resource object.Resource, key object.Key) object.Object {
	t, served := v.types.Of(resource)
	if !t.Namespaced {
		key.Namespace = ""
	}
	for _, namespace := range []string{"", key.Namespace} {
		if found, tried := v.lists[scope{resource, object.Key{Namespace: namespace}}]; tried && found.err == nil {
			return found.table.Get(key).Object()
		}
	}
	// Whoever needs many of a kind is better served by a list.
	const few = 8
	if v.asked[resource]++; v.asked[resource] > few {
		if table, err := v.load(resource, key.Namespace); err == nil {
			return table.Get(key).Object()
		}
	}
	found, tried := v.singles[scope{resource, key}]
	if !tried {
		if found.err = v.broken; served && found.err == nil {
			found.obj, found.err = v.source.Get(v.ctx, t, key)
		}
		v.singles[scope{resource, key}] = found
	}
	if found.err != nil && !apierrors.IsNotFound(found.err) {
		v.miss(fmt.Sprint("get ", resource, " ", key), found.err)
	}
	return found.obj
}

// Kinds implements client.Reader.
func (*view) Kinds() []*kinds.Kind { return kinds.Builtin }

// lacks reports whether an object is known not to exist.
func (v *view) lacks(resource object.Resource, key object.Key) bool {
	var found object.Object
	return v.sees(func() { found = v.Get(resource, key) }) && found == nil
}

// names returns those that a misspelt one may stand for. It is no loss if they cannot be read.
func (v *view) names(resource object.Resource, namespace string) (names []string) {
	if _, err := v.load(resource, namespace); err == nil {
		for _, obj := range v.List(resource, object.Query{Namespace: namespace}) {
			names = append(names, obj.GetName())
		}
	}
	return names
}

func (v *view) controllerOf(obj object.Object) object.Object {
	if ref := metav1.GetControllerOf(obj); ref != nil {
		if t, served := v.types.OfKind(ref.APIVersion, ref.Kind); served {
			if owner := v.Get(t.Resource, object.Key{Namespace: obj.GetNamespace(), Name: ref.Name}); owner != nil && owner.GetUID() == ref.UID {
				return owner
			}
		}
	}
	return nil
}

var eventsByName = object.IndexBy(func(event *corev1.Event) string { return event.InvolvedObject.Kind + "/" + event.InvolvedObject.Name })

func lastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
}

// eventsAbout returns those of whatever has had some name, the latest first.
func (v *view) eventsAbout(ref Ref) []*corev1.Event {
	events := client.List[*corev1.Event](v, object.Query{Namespace: cmp.Or(ref.Namespace, metav1.NamespaceDefault), Index: eventsByName, Value: ref.Kind + "/" + ref.Name})
	slices.Reverse(events) // a name ends in the time of the first
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return lastSeen(b).Compare(lastSeen(a)) })
	return events
}

// event returns an object's latest that has one of some reasons, and some text in its message, or nil.
func (v *view) event(obj object.Object, text string, reasons ...string) *corev1.Event {
	for _, event := range v.eventsAbout(refTo(obj)) {
		if event.InvolvedObject.UID == obj.GetUID() && slices.Contains(reasons, event.Reason) && strings.Contains(event.Message, text) {
			return event
		}
	}
	return nil
}

// logs returns the last lines of a container.
func (v *view) logs(pod *corev1.Pod, container string, previous bool) []string {
	const lines = 10
	text, err := v.source.Logs(v.ctx, object.KeyOf(pod), container, previous, lines)
	if err != nil {
		// A node that does not answer is no reason to give up on the rest.
		v.miss(fmt.Sprintf("read the log of %v", refTo(pod)), asStatus(err))
	}
	if text = strings.TrimRight(text, "\r\n"); text == "" {
		return nil
	}
	return strings.Split(text, "\n")
}

func asStatus(err error) error {
	if errors.As(err, new(apierrors.APIStatus)) {
		return err
	}
	return apierrors.NewServiceUnavailable(err.Error())
}
