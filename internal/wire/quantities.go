package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/proa-project/proa/internal/object"
)

const maxExponentDigits = 4

var errExponent = errors.New("the exponent of a number or quantity may have at most 4 digits")

// CheckQuantities refuses a quantity such as 1e-999999999, which takes hours to parse or
// compare. The same text may well be a commit's hash, so only the type of example can tell:
// a copy with each such exponent spoiled is decoded, to see whether a quantity objects.
func (f Format) CheckQuantities(data []byte, example runtime.Object) error {
	if _, custom := example.(*object.Custom); custom {
		return nil
	}
	spoiled := spoilExponents(data)
	if spoiled == nil {
		return nil
	}
	trial := reflect.New(reflect.TypeOf(example).Elem()).Interface().(runtime.Object)
	var err error
	switch {
	case f == Protobuf:
		err = DecodeProtobuf(spoiled, trial)
	case !json.Valid(spoiled) && json.Valid(data): // it was a bare number
		return errExponent
	default:
		err = json.Unmarshal(spoiled, trial)
	}
	if errors.Is(err, resource.ErrFormatWrong) {
		return errExponent
	}
	return nil
}

// spoilExponents returns nil if data has no long exponent.
func spoilExponents(data []byte) (spoiled []byte) {
	isDigit := func(i int) bool { return i < len(data) && data[i]-'0' < 10 }
	for i := 1; i < len(data)-maxExponentDigits; i++ {
		if data[i]|0x20 != 'e' || !isDigit(i-1) && data[i-1] != '.' {
			continue
		}
		first := i + 1
		if data[first] == '-' || data[first] == '+' {
			first++
		}
		end := first
		for isDigit(end) {
			end++
		}
		if escaped := bytes.Contains(data[max(i-5, 0):i], []byte(`\u`)); end-first > maxExponentDigits && !escaped {
			if spoiled == nil {
				spoiled = bytes.Clone(data)
			}
			spoiled[i] = '!'
		}
	}
	return spoiled
}
