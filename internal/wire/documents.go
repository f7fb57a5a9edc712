package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	yamlstream "go.yaml.in/yaml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// Document is one object of a manifest.
type Document struct {
	metav1.PartialObjectMetadata
	JSON []byte
}

// Documents splits a manifest into its objects. It opens Lists, and passes over empty documents.
func Documents(manifest []byte) (documents []Document, err error) {
	if manifest, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), manifest); err != nil {
		return nil, err
	}
	if json.Valid(manifest) { // YAML lacks some of JSON's escapes
		return appendDocument(nil, manifest)
	}
	decoder := yamlstream.NewDecoder(bytes.NewReader(manifest))
	decoder.SetStrict(true)
	for number := 1; ; number++ {
		text, err := nextDocument(decoder)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err == nil {
			documents, err = appendDocument(documents, text)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
}

// nextDocument leaves finding a document's end to the parser. Given more than one, YAMLToJSON
// would drop the rest without a word.
func nextDocument(decoder *yamlstream.Decoder) ([]byte, error) {
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	text, err := yamlstream.Marshal(value)
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(text)
}

func appendDocument(documents []Document, data []byte) (_ []Document, err error) {
	var head *struct {
		metav1.PartialObjectMetadata
		Items []json.RawMessage `json:"items"`
	}
	switch err := json.Unmarshal(data, &head); {
	case err != nil && !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")):
		return nil, fmt.Errorf("%.60s is not an object with an apiVersion and a kind", data)
	case err != nil || head == nil:
		return documents, err
	case head.APIVersion == "" || head.Kind == "":
		return nil, errors.New("it needs an apiVersion and a kind")
	case head.Name != "":
		return append(documents, Document{head.PartialObjectMetadata, data}), nil
	case head.Items == nil:
		return nil, fmt.Errorf("the %s needs a metadata.name", head.Kind)
	}
	for i := 0; i < len(head.Items) && err == nil; i++ {
		documents, err = appendDocument(documents, head.Items[i])
	}
	return documents, err
}
