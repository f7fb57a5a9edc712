package ownership

import (
	"encoding/binary"
	"strconv"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// A trace records where two objects differ, without the values. It is cheap to write, and
// the same for all writes that touch the same fields, so it is the key to cached results.
// It is a series of these codes. A text is a length and then bytes.
const (
	enterField = 'f' // then the name as a text
	enterItem  = 'k' // then a text that holds, for each key, its name as a text and a scalar
	enterValue = 'v' // then a text that holds a scalar
	leave      = ')'
	written    = '+' // the current path was added or modified
	removed    = '-'

	stringScalar  = 's' // then a text
	integerScalar = 'i' // then a text of digits
)

func appendText[T string | []byte](trace []byte, text T) []byte {
	return append(binary.AppendUvarint(trace, uint64(len(text))), text...)
}

func cutText(trace []byte) (text, rest []byte) {
	length, n := binary.Uvarint(trace)
	return trace[n:][:length], trace[n:][length:]
}

// change is a trace as sets of paths.
type change struct {
	written, removed *fieldpath.Set
	traceLength      int
}

var changes cache[string, *change]

func (c *change) size() int { return c.traceLength }

// changeOf returns the change that trace describes, or nil if there was none.
func changeOf(trace []byte) *change {
	if len(trace) == 0 {
		return nil
	}
	if known, ok := getBytes(&changes, trace); ok {
		return known
	}
	c := &change{written: fieldpath.NewSet(), removed: fieldpath.NewSet(), traceLength: len(trace)}
	path := make(fieldpath.Path, 0, 8)
	for rest := trace; len(rest) > 0; {
		code := rest[0]
		rest = rest[1:]
		switch code {
		case leave:
			path = path[:len(path)-1]
		case written:
			c.written.Insert(path)
		case removed:
			c.removed.Insert(path)
		default:
			var text []byte
			text, rest = cutText(rest)
			path = append(path, pathElement(code, text))
		}
	}
	changes.put(string(trace), c)
	return c
}

func pathElement(code byte, text []byte) fieldpath.PathElement {
	switch code {
	case enterField:
		return fieldpath.PathElement{FieldName: new(string(text))}
	case enterValue:
		item, _ := cutScalar(text)
		return fieldpath.PathElement{Value: &item}
	}
	var keys value.FieldList
	for len(text) > 0 {
		name, rest := cutText(text)
		key := value.Field{Name: string(name)}
		key.Value, text = cutScalar(rest)
		keys = append(keys, key)
	}
	keys.Sort()
	return fieldpath.PathElement{Key: &keys}
}

func cutScalar(trace []byte) (value.Value, []byte) {
	text, rest := cutText(trace[1:])
	if trace[0] == integerScalar {
		number, _ := strconv.ParseInt(string(text), 10, 64) // appendScalar wrote it
		return value.NewValueInterface(number), rest
	}
	return value.NewValueInterface(string(text)), rest
}
