package store

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"

	"github.com/proa-project/proa/internal/object"
)

const (
	// A collection's first values are kept as they are, so that a small one pays for no dictionary.
	firstDictionaryAt = 256
	// A dictionary is made anew after so many values, from a sample of those.
	valuesPerDictionary  = 8192
	samplesPerDictionary = 16
	sampleBytes          = 1 << 10
)

// packed is an object in its stored form, less what that has in common with others of its collection.
type packed struct {
	data []byte
	*packing
}

type packing struct {
	codec Codec
	// dictionary is nil if data is not compressed.
	dictionary *s2.Dict
}

func (p *packed) object() (_ object.Object, err error) {
	data := p.data
	if p.dictionary != nil {
		if data, err = p.dictionary.Decode(nil, data); err != nil {
			return nil, err
		}
	}
	return p.codec.Decode(data)
}

// packer makes the records of a collection that is kept encoded.
type packer struct {
	mu      sync.Mutex
	current *packing
	// left is how many more values current is for.
	left, stride int
	samples      []byte
	scratch      []byte
}

func newPacker(codec Codec) *packer {
	return &packer{current: &packing{codec: codec}, left: firstDictionaryAt, stride: firstDictionaryAt / samplesPerDictionary}
}

// record does not keep value.
func (p *packer) record(value []byte, revision int64, size int) *Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.left%p.stride == 0 {
		p.samples = append(p.samples, value[:min(len(value), sampleBytes)]...)
	}
	if p.left--; p.left == 0 {
		p.current = &packing{p.current.codec, s2.MakeDict(p.samples, nil)}
		p.left, p.stride, p.samples = valuesPerDictionary, valuesPerDictionary/samplesPerDictionary, nil
	}
	if dictionary := p.current.dictionary; dictionary != nil {
		p.scratch = dictionary.Encode(p.scratch[:cap(p.scratch)], value)
		value = p.scratch
	}
	both := &struct { // one object for the collector to find, not two
		record Record
		packed packed
	}{Record{Revision: revision, size: size}, packed{slices.Clone(value), p.current}}
	both.record.packed = &both.packed
	return &both.record
}
