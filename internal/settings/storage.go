package settings

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/proa-project/proa/internal/backup"
	"github.com/proa-project/proa/internal/election"
	"github.com/proa-project/proa/internal/store/etcd"
)

// Storage is where a cluster is kept, and how it is shared and backed up.
type Storage struct {
	Etcd          etcd.Options
	Snapshots     backup.Schedule
	LeaseDuration time.Duration
	// Token gets a further server the cluster's keys.
	Token string
}

// Flags returns the flags that set s.
func (s *Storage) Flags() *pflag.FlagSet {
	flags := newFlags()
	s.Etcd.AddFlags(flags)
	flags.DurationVar(&s.Etcd.CompactEvery, "etcd-compaction-interval", 5*time.Minute, "how much history etcd keeps; 0 leaves its upkeep to you")
	flags.DurationVar(&s.LeaseDuration, "leader-elect-lease-duration", election.DefaultDuration, "on etcd, how long the other servers wait for a silent leader")
	flags.StringVar(&s.Token, "token", "", "on etcd, for a further server's first start: the `token` from \"proa token server\" (default $PROA_TOKEN)")
	s.Snapshots.AddFlags(flags)
	return flags
}

// OnEtcd reports whether the cluster is.
func (s *Storage) OnEtcd() bool { return len(s.Etcd.Servers) > 0 }

// ParseStorage returns what a command line asks for.
func ParseStorage(args []string) (s Storage, err error) {
	flags := s.Flags()
	err = parse(flags, args)
	flags.Visit(func(flag *pflag.Flag) {
		switch {
		case strings.HasPrefix(flag.Name, "snapshot-") && s.Snapshots.When == "" && flag.Name != "snapshot-schedule":
			err = cmp.Or(err, fmt.Errorf("--%s is of no use without --snapshot-schedule", flag.Name))
		case (strings.HasPrefix(flag.Name, "etcd-") || strings.HasPrefix(flag.Name, "leader-")) && !s.OnEtcd():
			err = cmp.Or(err, fmt.Errorf("--%s is of no use without --etcd-servers", flag.Name))
		}
	})
	switch {
	case err != nil:
		return s, err
	case s.LeaseDuration < 2*time.Second || s.LeaseDuration > time.Hour || s.LeaseDuration%time.Second != 0:
		return s, errors.New("--leader-elect-lease-duration: choose whole seconds from 2s to 1h")
	case s.Token != "" && !s.OnEtcd():
		return s, errors.New("a server joins others through etcd, so --token needs --etcd-servers: to add only a node, use `proa node`")
	}
	return s, cmp.Or(s.Etcd.Check(), s.Snapshots.Check())
}
