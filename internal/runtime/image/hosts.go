package image

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

const hostsFile = "hosts.toml"

// hostSettings is one table of containerd's hosts.toml.
type hostSettings struct {
	Capabilities []string        `toml:"capabilities"`
	CA           list            `toml:"ca"`
	Client       pairs           `toml:"client"`
	SkipVerify   bool            `toml:"skip_verify"`
	OverridePath bool            `toml:"override_path"`
	Header       map[string]list `toml:"header"`

	// address is empty for the registry that the image names.
	address string
	// dir is what the names of files are relative to.
	dir string
}

// list is a string, or an array of them.
type list []string

func (l *list) UnmarshalTOML(value any) error {
	for _, item := range asArray(value) {
		text, ok := item.(string)
		if !ok {
			return fmt.Errorf("%v is not a string", item)
		}
		*l = append(*l, text)
	}
	return nil
}

// pairs are client certificates: each is a file that also holds its key, or a file and a key file.
type pairs []list

func (p *pairs) UnmarshalTOML(value any) error {
	for _, item := range asArray(value) {
		var pair list
		if err := pair.UnmarshalTOML(item); err != nil {
			return err
		}
		if len(pair) != 1 && len(pair) != 2 {
			return fmt.Errorf("%v is not a certificate and its key", item)
		}
		*p = append(*p, slices.DeleteFunc(pair, func(file string) bool { return file == "" }))
	}
	*p = slices.DeleteFunc(*p, func(pair list) bool { return len(pair) == 0 })
	return nil
}

func asArray(value any) []any {
	if array, ok := value.([]any); ok {
		return array
	}
	return []any{value}
}

// readHosts returns a registry's mirrors in order, and last its own server.
func readHosts(roots []string, registry string) ([]hostSettings, error) {
	names := []string{registry, "_default"}
	if i := strings.LastIndex(registry, ":"); i > 0 {
		names = slices.Insert(names, 0, registry[:i]+"_"+registry[i+1:]+"_")
	}
	for _, root := range roots {
		for _, name := range names {
			dir := filepath.Join(root, name)
			files, err := os.ReadDir(dir)
			switch {
			case errors.Is(err, fs.ErrNotExist):
			case err != nil:
				return nil, err
			case exists(filepath.Join(dir, hostsFile)):
				return parseHosts(dir)
			default:
				return []hostSettings{dockerSettings(dir, files)}, nil
			}
		}
	}
	return []hostSettings{{}}, nil
}

func parseHosts(dir string) (hosts []hostSettings, err error) {
	var file struct {
		hostSettings
		Server string                  `toml:"server"`
		Host   map[string]hostSettings `toml:"host"`
	}
	path := filepath.Join(dir, hostsFile)
	layout, err := toml.DecodeFile(path, &file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, key := range layout.Keys() {
		if len(key) < 2 || key[0] != "host" {
			continue
		}
		if host, pending := file.Host[key[1]]; pending {
			host.address, host.dir = key[1], dir
			hosts = append(hosts, host)
			delete(file.Host, key[1])
		}
	}
	file.address, file.dir = file.Server, dir
	return append(hosts, file.hostSettings), nil
}

// dockerSettings reads Docker's layout: authorities in *.crt, and clients in *.cert and *.key.
func dockerSettings(dir string, files []fs.DirEntry) hostSettings {
	host := hostSettings{dir: dir}
	for _, file := range files {
		switch name := file.Name(); filepath.Ext(name) {
		case ".crt":
			host.CA = append(host.CA, name)
		case ".cert":
			pair := list{name}
			if key := strings.TrimSuffix(name, ".cert") + ".key"; exists(filepath.Join(dir, key)) {
				pair = append(pair, key)
			}
			host.Client = append(host.Client, pair)
		}
	}
	return host
}

func (h hostSettings) tlsConfig() (config *tls.Config, err error) {
	config = &tls.Config{InsecureSkipVerify: h.SkipVerify}
	if len(h.CA) > 0 {
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
	}
	for _, file := range h.CA {
		data, err := os.ReadFile(h.path(file))
		if err != nil {
			return nil, err
		}
		if !config.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("%s holds no PEM certificate", file)
		}
	}
	for _, pair := range h.Client {
		certificate, err := tls.LoadX509KeyPair(h.path(pair[0]), h.path(pair[len(pair)-1]))
		if err != nil {
			return nil, fmt.Errorf("client certificate %s: %w", pair[0], err)
		}
		config.Certificates = append(config.Certificates, certificate)
	}
	return config, nil
}

func (h hostSettings) path(file string) string {
	if filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(h.dir, file)
}
