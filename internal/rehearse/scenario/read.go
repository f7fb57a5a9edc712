package scenario

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileBytes = 1 << 20
	// maxValues bounds what aliases can make of a small file.
	maxValues = 200_000
)

// Read reads and checks a file.
func Read(path string) (*Scenario, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	return Parse(path, content)
}

// Parse is Read for the content of a file.
func Parse(path string, content []byte) (*Scenario, error) {
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s: a rehearsal may have at most 1 MiB", path)
	}
	d := &decoder{file: path}
	root, err := d.onlyDocument(content)
	if err != nil {
		return nil, err
	}
	s := New()
	if err := d.decode(root, reflect.ValueOf(s).Elem(), "the file", ""); err != nil {
		return nil, err
	}
	s.Name = cmp.Or(s.Name, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	return s, s.Complete()
}

// decoder walks the YAML tree itself, so that every mistake has a line and a nearest choice.
type decoder struct {
	file   string
	values int
}

func (d *decoder) at(node *yaml.Node) Place { return Place{d.file, node.Line} }

func (d *decoder) onlyDocument(content []byte) (root *yaml.Node, err error) {
	for documents := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, fmt.Errorf("%s is empty", d.file)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			if where, has := strings.CutPrefix(err.Error(), "yaml: line "); has {
				return nil, fmt.Errorf("%s:%s", d.file, where)
			}
			return nil, fmt.Errorf("%s: %w", d.file, err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, d.at(&document).Errorf("a second document begins here, but a rehearsal has one: list manifests under start.manifests, or try `proa rehearse apply -f`")
		default:
			root = document.Content[0]
		}
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// decode takes the name and the tag of the field that it fills.
func (d *decoder) decode(node *yaml.Node, into reflect.Value, name string, tag reflect.StructTag) error {
	place := d.at(node)
	if node.Alias != nil {
		node = node.Alias
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	if placed, is := into.Addr().Interface().(interface{ setPlace(Place) }); is {
		placed.setPlace(place)
	}
	switch {
	case isWord(into.Type()) && (node.Kind != yaml.ScalarNode || isNull(node)):
		return place.Errorf("%s needs one value", name)
	case isWord(into.Type()):
		if err := set(into, node.Value, tag); err != nil {
			return place.Errorf("%s: %w", name, err)
		}
		return nil
	case into.Kind() == reflect.Slice:
		return d.list(node, into, name)
	case node.Kind != yaml.MappingNode && !isNull(node):
		return place.Errorf("%s needs fields, as in NAME: VALUE", name)
	}
	pairs, err := d.pairs(node)
	if err != nil {
		return err
	}
	if into.Kind() == reflect.Struct {
		return d.fields(pairs, into, name, place)
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, p := range pairs {
		item := reflect.New(into.Type().Elem()).Elem()
		if err := d.decode(p.value, item, p.key.Value, ""); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(p.key.Value), item)
	}
	return nil
}

func isWord(t reflect.Type) bool {
	return t == reflect.TypeFor[Target]() || reflect.PointerTo(t).Implements(reflect.TypeFor[value]()) ||
		t.Kind() == reflect.String || t.Kind() == reflect.Int || t.Kind() == reflect.Bool
}

func set(into reflect.Value, text string, tag reflect.StructTag) error {
	switch field := into.Addr().Interface().(type) {
	case *Target:
		return field.parse(text, strings.Fields(tag.Get("takes")))
	case value:
		return field.Set(text)
	case *string:
		*field = text
	case *int:
		number, err := strconv.ParseUint(text, 10, 31)
		if *field = int(number); err != nil {
			return fmt.Errorf("%q is not a whole number of 0 or more", text)
		}
	case *bool:
		if *field = strings.EqualFold(text, "true"); !*field && !strings.EqualFold(text, "false") {
			return fmt.Errorf("%q is neither true nor false", text)
		}
	}
	return nil
}

func (d *decoder) count(node *yaml.Node) error {
	if d.values += 1 + len(node.Content); d.values > maxValues {
		return d.at(node).Errorf("with its aliases spelt out, the file has more than %d values", maxValues)
	}
	return nil
}

func (d *decoder) list(node *yaml.Node, into reflect.Value, name string) error {
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		return d.at(node).Errorf("%s needs a list: begin each item with a dash, or write as in [a, b]", name)
	}
	err := d.count(node)
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i := 0; i < len(node.Content) && err == nil; i++ {
		err = d.decode(node.Content[i], into.Index(i), "an item of "+name, "")
	}
	return err
}

type pair struct{ key, value *yaml.Node }

// pairs returns those of a mapping, and then those that it merges in and does not override.
func (d *decoder) pairs(node *yaml.Node) (all []pair, err error) {
	if err := d.count(node); err != nil {
		return nil, err
	}
	var merged []*yaml.Node
	lines := map[string]int{}
	for two := range slices.Chunk(node.Content, 2) {
		switch key := two[0]; {
		case key.ShortTag() == "!!merge" && two[1].Kind == yaml.SequenceNode:
			merged = append(merged, two[1].Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, two[1])
		case lines[key.Value] > 0:
			return nil, d.at(key).Errorf("%s is on line %d already", key.Value, lines[key.Value])
		default:
			lines[key.Value], all = key.Line, append(all, pair{key, two[1]})
		}
	}
	for _, other := range merged {
		if other = cmp.Or(other.Alias, other); other.Kind != yaml.MappingNode {
			return nil, d.at(other).Errorf("<< needs fields to merge")
		}
		more, err := d.pairs(other)
		if err != nil {
			return nil, err
		}
		for _, p := range more {
			if lines[p.key.Value] == 0 {
				lines[p.key.Value], all = p.key.Line, append(all, p)
			}
		}
	}
	return all, nil
}

// fieldsOf returns those that a file can have.
func fieldsOf(t reflect.Type) (fields []reflect.StructField, names []string) {
	for field := range t.Fields() {
		if name := field.Tag.Get("yaml"); name != "" {
			fields, names = append(fields, field), append(names, name)
		}
	}
	return fields, names
}

func (d *decoder) fields(pairs []pair, into reflect.Value, name string, place Place) error {
	fields, names := fieldsOf(into.Type())
	given := map[string]Place{}
	for _, p := range pairs {
		i := slices.Index(names, p.key.Value)
		switch {
		case i < 0 && (p.key.Value == "apiVersion" || p.key.Value == "kind"):
			return d.at(p.key).Errorf("this is a manifest and no rehearsal: list its file under start.manifests, or try `proa rehearse apply -f`")
		case i < 0:
			return d.at(p.key).Errorf("%s has no field %q%s", name, p.key.Value, Choose(p.key.Value, names))
		}
		if err := d.decode(p.value, into.FieldByIndex(fields[i].Index), names[i], fields[i].Tag); err != nil {
			return err
		}
		given[names[i]] = d.at(p.key)
	}
	return checkPresence(fields, given, name, place)
}

// checkPresence holds the fields that were given to the tags required, verb and with.
func checkPresence(fields []reflect.StructField, given map[string]Place, name string, place Place) error {
	var verb, needs string
	var verbs []string
	for _, field := range fields {
		own := field.Tag.Get("yaml")
		where, has := given[own]
		needed, isVerb := field.Tag.Lookup("verb")
		switch {
		case !has && field.Tag.Get("required") != "":
			return place.Errorf("%s needs %s", name, own)
		case has && isVerb && verb != "":
			return where.Errorf("%s has both %s and %s: give each an item of its own", name, verb, own)
		case has && isVerb:
			verb, needs = own, needed
		case isVerb:
			verbs = append(verbs, own)
		}
	}
	if verb == "" && len(verbs) > 0 {
		return place.Errorf("%s needs one of %s", name, strings.Join(verbs, ", "))
	}
	for _, field := range fields {
		with := strings.Fields(field.Tag.Get("with"))
		if where, has := given[field.Tag.Get("yaml")]; has && len(with) > 0 && !slices.Contains(with, verb) {
			return where.Errorf("%s goes with %s, not with %s", field.Tag.Get("yaml"), strings.Join(with, " or "), verb)
		}
	}
	if _, has := given[needs]; needs != "" && !has {
		return given[verb].Errorf("%s needs %s", verb, needs)
	}
	return nil
}
