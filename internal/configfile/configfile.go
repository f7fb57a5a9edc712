// Package configfile reads the files that the API server's flags name. Its errors leave it to
// the caller to name the flag and the file.
package configfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	yamltree "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// Text returns a file in UTF-8, without a byte order mark.
func Text(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return inUTF8(content)
}

func inUTF8(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return text, err
}

// Read is Decode for a file.
func Read(path string, into any, kind string, versions ...string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return Decode(content, into, kind, versions...)
}

// Decode takes one object of a kind, in YAML or JSON. It refuses an unknown or repeated field
// and a second document: a setting dropped in silence could leave a cluster more open than
// its owner thinks.
func Decode(content []byte, into any, kind string, versions ...string) error {
	document, err := onlyDocument(content)
	if err != nil {
		return err
	}
	var head metav1.TypeMeta
	switch err := strictjson.UnmarshalCaseSensitivePreserveInts(document, &head); {
	case err != nil:
		return err
	case head.Kind != kind:
		return field.NotSupported(field.NewPath("kind"), head.Kind, []string{kind})
	case !slices.Contains(versions, head.APIVersion):
		return field.NotSupported(field.NewPath("apiVersion"), head.APIVersion, versions)
	}
	lapses, err := strictjson.UnmarshalStrict(document, into)
	return errors.Join(append(lapses, err)...)
}

// onlyDocument returns, as JSON, the one document that is not empty.
func onlyDocument(content []byte) ([]byte, error) {
	content, err := inUTF8(content)
	if err != nil || json.Valid(content) { // YAML lacks some of JSON's escapes
		return content, err
	}
	document, err := onlyNode(content)
	var text []byte
	if document != nil {
		text, err = yamltree.Marshal(document)
	}
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(text) // which reads scalars as the API does
}

// onlyNode returns nil if every document is empty.
func onlyNode(content []byte) (found *yamltree.Node, err error) {
	for documents := yamltree.NewDecoder(bytes.NewReader(content)); ; {
		var document yamltree.Node
		var value any
		err := documents.Decode(&document)
		if err == nil {
			err = document.Decode(&value)
		}
		switch {
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, err
		case value == nil:
			continue
		case found != nil:
			return nil, fmt.Errorf("line %d begins a second document: the file may have only one", document.Line)
		}
		found = &document
	}
}
