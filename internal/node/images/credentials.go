package images

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

// login is an entry of a Docker configuration. The zero value is no login at all.
type login struct {
	// scope is a host, which may have globs and a port, and perhaps a path.
	scope      string
	credential *runtime.Credential
	// secret is empty for the node's own.
	secret types.UID
}

type keyring []login

// dockerEntries are logins by registry, as Docker writes them.
type dockerEntries map[string]struct {
	Username, Password, Auth string
}

// fromSecrets returns the logins in pull secrets, and why it ignored those that it did.
func fromSecrets(secrets []*corev1.Secret) (ring keyring, ignored []string) {
	for _, secret := range secrets {
		var logins keyring
		var err error
		switch secret.Type {
		case corev1.SecretTypeDockerConfigJson:
			logins, err = parseConfig(secret.Data[corev1.DockerConfigJsonKey])
		case corev1.SecretTypeDockercfg:
			var entries dockerEntries
			if err = decode(secret.Data[corev1.DockerConfigKey], &entries); err == nil {
				logins, err = entries.logins()
			}
		default:
			err = fmt.Errorf("its type is %s, not %s", secret.Type, corev1.SecretTypeDockerConfigJson)
		}
		if err != nil {
			ignored = append(ignored, fmt.Sprintf("the Secret %q: %v", secret.Name, err))
		}
		for _, l := range logins {
			l.secret = cmp.Or(secret.UID, types.UID(secret.Namespace+"/"+secret.Name))
			ring = append(ring, l)
		}
	}
	return ring, ignored
}

// fromFiles is like fromSecrets, for the node's files.
func fromFiles(files []string) (ring keyring, ignored []string) {
	for _, file := range files {
		var logins keyring
		data, err := os.ReadFile(file)
		if err == nil {
			logins, err = parseConfig(data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			ignored = append(ignored, fmt.Sprintf("%s: %v", file, err))
		}
		ring = append(ring, logins...)
	}
	return ring, ignored
}

func parseConfig(data []byte) (keyring, error) {
	var config struct {
		Auths       dockerEntries
		CredsStore  string
		CredHelpers map[string]string
	}
	if err := decode(data, &config); err != nil {
		return nil, err
	}
	ring, err := config.Auths.logins()
	switch {
	case err != nil || len(ring) > 0:
		return ring, err
	case config.CredsStore != "" || len(config.CredHelpers) > 0:
		return nil, errors.New("it leaves its logins to a credential helper, which nodes do not run")
	}
	return nil, errors.New(`it has no login under "auths"`)
}

// decode quotes nothing in its errors, which end up in events.
func decode(data []byte, value any) error {
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), value)
	if syntax, invalid := errors.AsType[*json.SyntaxError](err); invalid {
		return fmt.Errorf("it is not valid JSON in UTF-8, at byte %d", syntax.Offset)
	}
	if mistyped, invalid := errors.AsType[*json.UnmarshalTypeError](err); invalid {
		return fmt.Errorf("it is not a Docker configuration: the value before byte %d has the wrong type", mistyped.Offset)
	}
	return err
}

func (entries dockerEntries) logins() (ring keyring, err error) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[key]
		if entry.Auth != "" {
			plain, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(entry.Auth), "="))
			var paired bool
			if entry.Username, entry.Password, paired = strings.Cut(string(plain), ":"); err != nil || !paired {
				return nil, fmt.Errorf("the auth field for %s must be formatted as base64(username:password)", key)
			}
		}
		if entry.Username != "" || entry.Password != "" {
			ring = append(ring, login{scope: scopeOf(key), credential: &runtime.Credential{Username: entry.Username, Password: entry.Password}})
		}
	}
	return ring, nil
}

// scopeOf drops from a key its scheme, and the version of the API that Docker adds.
func scopeOf(key string) string {
	host, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"), "/")
	if strings.HasPrefix(rest, "v1/") || strings.HasPrefix(rest, "v2/") {
		rest = rest[len("v1/"):]
	}
	if rest == "" {
		return host
	}
	return host + "/" + rest
}

// suiting returns the logins for a repository: longer paths first, and names before globs.
func (ring keyring) suiting(repository string) []login {
	logins := slices.DeleteFunc(slices.Clone(ring), func(l login) bool { return !covers(l.scope, repository) })
	if len(logins) == 0 && strings.HasPrefix(repository, "docker.io/") {
		logins = slices.DeleteFunc(slices.Clone(ring), func(l login) bool { return l.scope != "index.docker.io" })
	}
	slices.SortStableFunc(logins, func(a, b login) int { return cmp.Compare(b.scope, a.scope) })
	return logins
}

// covers compares ports exactly, hosts label by label, and paths as prefixes.
func covers(scope, repository string) bool {
	globs, wantedPort, prefix := splitScope(scope)
	labels, port, rest := splitScope(repository)
	return port == wantedPort && strings.HasPrefix(rest, prefix) && slices.EqualFunc(globs, labels, func(glob, label string) bool {
		matched, _ := path.Match(glob, label) // A bad glob matches nothing.
		return matched
	})
}

func splitScope(scope string) (labels []string, port, rest string) {
	authority, rest, _ := strings.Cut(scope, "/")
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host = authority
	}
	return strings.Split(host, "."), port, rest
}
