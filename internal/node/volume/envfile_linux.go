package volume

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

const maxEnvFileSize = 1 << 20

// Variable reads a key from an environment file in a volume. As in Kubernetes, a key with an
// empty value counts as absent.
func (Host) Variable(_ context.Context, volumePath, file, key string) (value string, found bool, err error) {
	text, err := readBeneath(volumePath, file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	if err == nil {
		value, err = lookUp(text, key)
	}
	return value, value != "", err
}

func readBeneath(volume, path string) (string, error) {
	handle, err := openBeneath(volume, path)
	if err != nil {
		return "", err
	}
	defer func() { _ = handle.Close() }()
	// To open a pipe or a device could block, or worse.
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", errors.Join(fmt.Errorf("%q is not a regular file", path), err)
	}
	file, err := os.Open(descriptorPath(handle))
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxEnvFileSize+1))
	if len(data) > maxEnvFileSize {
		return "", fmt.Errorf("%q is larger than %d MiB", path, maxEnvFileSize>>20)
	}
	return string(data), err
}

// lookUp returns the first value of key in a list of NAME='VALUE' and comments. Its errors
// quote nothing, since the file may hold secrets.
func lookUp(text, key string) (string, error) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	for rest := text; ; {
		if rest = strings.TrimLeft(rest, " \t\n"); rest == "" {
			return "", nil
		}
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		name, value, after, err := assignment(rest)
		if err != nil {
			line := 1 + strings.Count(text[:len(text)-len(rest)], "\n")
			return "", fmt.Errorf("invalid environment variable format at line %d: %w", line, err)
		}
		if name == key {
			return value, nil
		}
		rest = after
	}
}

// assignment splits off the one that text begins with. Its value may span lines.
func assignment(text string) (name, value, rest string, err error) {
	line, rest, _ := strings.Cut(text, "\n")
	name, right, found := strings.Cut(line, "=")
	switch {
	case !found:
		return "", "", "", errors.New("missing '='")
	case name == "":
		return "", "", "", errors.New("empty variable name")
	case strings.TrimRight(name, " \t") != name:
		return "", "", "", errors.New("whitespace before '=' is not allowed")
	case strings.TrimLeft(right, " \t") != right: // A shell, too, assigns nothing here.
		return name, "", rest, nil
	case !strings.HasPrefix(right, "'"):
		return "", "", "", errors.New("value must be enclosed in single quotes")
	}
	if value, rest, found = strings.Cut(text[len(name+"='"):], "'"); !found {
		return "", "", "", errors.New("unclosed single quote")
	}
	if rest = strings.TrimLeft(rest, " \t"); rest != "" && rest[0] != '\n' && rest[0] != '#' {
		return "", "", "", errors.New("unexpected content after closing quote")
	}
	return name, value, rest, nil
}
