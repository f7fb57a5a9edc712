package ownership

import (
	"math/rand"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-project/proa/internal/object"
)

// chance makes and changes objects. It draws on few values, so that writers collide.
type chance struct{ *rand.Rand }

func pick[T any](c chance, from ...T) T { return from[c.Intn(len(from))] }

// mutate changes parts of obj, but not its identity.
func (c chance) mutate(obj object.Object) {
	name, uid, kind, entries := obj.GetName(), obj.GetUID(), obj.GetObjectKind().GroupVersionKind(), obj.GetManagedFields()
	c.change(reflect.ValueOf(obj).Elem())
	obj.SetName(name)
	obj.SetUID(uid)
	obj.GetObjectKind().SetGroupVersionKind(kind)
	obj.SetManagedFields(entries)
}

func (c chance) change(v reflect.Value) {
	switch p := v.Addr().Interface().(type) {
	case *[]metav1.ManagedFieldsEntry:
		return
	case *resource.Quantity:
		*p = resource.MustParse(pick(c, "1", "1000m", "1Ki", "1024"))
		return
	case *metav1.Time:
		*p = pick(c, metav1.Time{}, metav1.Unix(1, 0), metav1.Unix(1, 5), metav1.Unix(2, 0))
		return
	case *metav1.MicroTime:
		*p = metav1.NewMicroTime(time.Unix(1, pick[int64](c, 0, 5, 5000)))
		return
	case *intstr.IntOrString:
		*p = pick(c, intstr.FromInt32(1), intstr.FromString("1"), intstr.FromInt32(0))
		return
	case *[]byte:
		*p = pick(c, []byte("a"), []byte("b"))
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(pick(c, "", "a", "b", "TCP", `<"é>`))
	case reflect.Int32, reflect.Int64:
		v.SetInt(pick[int64](c, 0, 9, 10))
	case reflect.Bool:
		v.SetBool(c.Intn(2) == 0)
	case reflect.Struct:
		for i := range v.NumField() {
			if c.Intn(v.NumField()+3) < 4 {
				c.change(v.Field(i))
			}
		}
	default:
		if c.Intn(6) == 0 {
			v.SetZero()
		} else {
			c.changeContainer(v)
		}
	}
}

func (c chance) changeContainer(v reflect.Value) {
	fresh := reflect.New(v.Type().Elem())
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(fresh)
		}
		c.change(v.Elem())
	case reflect.Map:
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		c.change(fresh.Elem())
		key := reflect.ValueOf(pick(c, "a", "b", "c/d.e")).Convert(v.Type().Key())
		v.SetMapIndex(key, pick(c, fresh.Elem(), fresh.Elem(), reflect.Value{}))
	case reflect.Slice:
		switch n := v.Len(); {
		case n == 0 || c.Intn(3) == 0:
			c.change(fresh.Elem())
			v.Set(reflect.Append(v, fresh.Elem()))
		case c.Intn(4) == 0:
			v.Set(v.Slice(1, n))
		case c.Intn(4) == 0: //nolint:gocritic // each case draws afresh
			reflect.Swapper(v.Interface())(0, n-1)
		default:
			c.change(v.Index(c.Intn(n)))
		}
	}
}
