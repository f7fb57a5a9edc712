package oci

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"
)

const maxAccountsSize = 10 << 20

// resolveUser decides who a container runs as, from its settings and its image's accounts.
func resolveUser(root, imageUser string, pod *corev1.PodSecurityContext, security corev1.SecurityContext) (specs.User, error) {
	name, group, _ := strings.Cut(imageUser, ":")
	if security.RunAsUser != nil {
		name, group = strconv.FormatInt(*security.RunAsUser, 10), ""
	}
	if security.RunAsGroup != nil {
		group = strconv.FormatInt(*security.RunAsGroup, 10)
	}
	passwd, groups := readAccounts(root, "/etc/passwd"), readAccounts(root, "/etc/group")
	lookUp := func(who string) (*user.ExecUser, error) {
		return user.GetExecUser(who, nil, bytes.NewReader(passwd), bytes.NewReader(groups))
	}
	// Asked for the user alone, the library also finds the groups that list that user.
	account, err := lookUp(name)
	primary := account
	if err == nil && group != "" {
		primary, err = lookUp(name + ":" + group)
	}
	if err != nil {
		return specs.User{}, fmt.Errorf("find the container's user: %w", err)
	}

	pod = cmp.Or(pod, &corev1.PodSecurityContext{})
	gids := []uint32{uint32(primary.Gid)}
	if policy := pod.SupplementalGroupsPolicy; policy == nil || *policy != corev1.SupplementalGroupsPolicyStrict {
		for _, gid := range account.Sgids {
			gids = append(gids, uint32(gid))
		}
	}
	for _, gid := range pod.SupplementalGroups {
		gids = append(gids, uint32(gid))
	}
	if pod.FSGroup != nil {
		gids = append(gids, uint32(*pod.FSGroup))
	}
	slices.Sort(gids)
	return specs.User{UID: uint32(account.Uid), GID: uint32(primary.Gid), AdditionalGids: slices.Compact(gids)}, nil
}

// readAccounts returns a file of a container that is not yet running. Many images have no
// such file, and one that is not a plain file of a sane size counts as none.
func readAccounts(root, name string) []byte {
	path, err := securejoin.SecureJoin(root, name)
	if err != nil {
		return nil
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxAccountsSize {
		return nil
	}
	data, _ := os.ReadFile(path)
	return data
}

func reportedUser(user specs.User) *corev1.LinuxContainerUser {
	reported := &corev1.LinuxContainerUser{UID: int64(user.UID), GID: int64(user.GID)}
	for _, gid := range user.AdditionalGids {
		reported.SupplementalGroups = append(reported.SupplementalGroups, int64(gid))
	}
	return reported
}
