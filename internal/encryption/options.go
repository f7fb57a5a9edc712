// Package encryption encrypts objects at rest, as upstream's EncryptionConfiguration asks and
// in upstream's stored formats. It stands between a store and any backend.
package encryption

import "github.com/spf13/pflag"

// Options are the flags. The zero value encrypts nothing.
type Options struct {
	file   string
	reload bool
}

// AddFlags declares them.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.file, "encryption-provider-config", "", "encrypt stored objects as the EncryptionConfiguration in this `file` says")
	flags.BoolVar(&o.reload, "encryption-provider-config-automatic-reload", false, "follow changes to the EncryptionConfiguration without a restart")
}
