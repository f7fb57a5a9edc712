package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/proa-project/proa/internal/object"
)

const maxDigits, maxExponentDigits = 1000, 4

var errVast = fmt.Errorf("a number or quantity may have at most %d digits in a row, and at most %d digits in its exponent", maxDigits, maxExponentDigits)

// CheckQuantities refuses a quantity such as 1e-999999999, which takes hours to parse or
// compare. The same text may well be a commit's hash, so only the type of example can tell:
// a copy with each such number spoiled is decoded, to see whether a quantity objects.
func (f Format) CheckQuantities(data []byte, example any) error {
	if !hasQuantities(reflect.TypeOf(example)) {
		return nil
	}
	spoiled := spoilVastNumbers(data)
	if spoiled == nil {
		return nil
	}
	trial := reflect.New(reflect.TypeOf(example).Elem()).Interface()
	var err error
	switch {
	case f == Protobuf:
		err = DecodeProtobuf(spoiled, trial.(runtime.Object))
	case !json.Valid(spoiled) && json.Valid(data): // it was a bare number
		return errVast
	default:
		err = json.Unmarshal(spoiled, trial)
	}
	if errors.Is(err, resource.ErrFormatWrong) {
		return errVast
	}
	return nil
}

// ParseQuantity is for one that the API has taken as mere text, as in an annotation or a name.
func ParseQuantity(text string) (resource.Quantity, error) {
	if spoilVastNumbers([]byte(text)) != nil {
		return resource.Quantity{}, errVast
	}
	return resource.ParseQuantity(text)
}

// As reads a custom object into a Go type. It returns nil for none, and for one under a
// definition so foreign that it cannot be read.
func As[T any](obj object.Object) *T {
	typed := new(T)
	if data, err := json.Marshal(obj); obj == nil || err != nil || JSON.CheckQuantities(data, typed) != nil || json.Unmarshal(data, typed) != nil {
		return nil
	}
	return typed
}

// withQuantities maps a reflect.Type to whether it has any.
var withQuantities sync.Map

func hasQuantities(t reflect.Type) bool {
	known, found := withQuantities.Load(t)
	if !found {
		known, _ = withQuantities.LoadOrStore(t, leadsToQuantity(t, map[reflect.Type]bool{}))
	}
	return known.(bool)
}

func leadsToQuantity(t reflect.Type, seen map[reflect.Type]bool) bool {
	if t == reflect.TypeFor[resource.Quantity]() || seen[t] {
		return !seen[t]
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return leadsToQuantity(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if leadsToQuantity(field.Type, seen) {
				return true
			}
		}
	default:
	}
	return false
}

// spoilVastNumbers returns nil if data has none.
func spoilVastNumbers(data []byte) (spoiled []byte) {
	for start := 0; start < len(data); start++ {
		end := start
		for end < len(data) && data[end]-'0' < 10 {
			end++
		}
		if digits := end - start; digits > maxDigits || digits > maxExponentDigits && opensExponent(data[:start]) {
			if spoiled == nil {
				spoiled = bytes.Clone(data)
			}
			// Not the first digits, which may belong to an escape or a length.
			spoiled[start+maxExponentDigits] = '!'
		}
		start = end
	}
	return spoiled
}

func opensExponent(text []byte) bool {
	text = bytes.TrimRight(text, "+-")
	return bytes.HasSuffix(text, []byte("e")) || bytes.HasSuffix(text, []byte("E"))
}
