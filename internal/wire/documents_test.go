package wire

import (
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestJSONKeepsItsEscapesAfterAByteOrderMark(t *testing.T) {
	const manifest = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "annotations": {"note": "a\/\ud83d\ude00"}}}`
	inUTF16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(manifest)
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{manifest, "\ufeff" + manifest + "\r\n", inUTF16} {
		documents, err := Documents([]byte(saved))
		if len(documents) != 1 || documents[0].Annotations["note"] != "a/😀" {
			t.Errorf("%q: got %v, %v", saved, documents, err)
		}
	}
}
