package csi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	mountutils "k8s.io/mount-utils"
	utilexec "k8s.io/utils/exec"

	"github.com/proa-project/proa/internal/mounts"
	"github.com/proa-project/proa/internal/node/plugins"
)

// mountOnce mounts something at a directory that it makes, unless that has been done.
func mountOnce(target string, mount func() error) error {
	if mounted, err := mounts.Mounted(target); mounted || err != nil {
		return err
	}
	if err := os.MkdirAll(target, 0o750); err != nil {
		return err
	}
	return mount()
}

// runMount calls the host's program, which knows the options and the helpers of each file system.
func runMount(ctx context.Context, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, plugins.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, "mount", args...)
	command.WaitDelay = time.Second
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("mount failed: %w: %s", cmp.Or(ctx.Err(), err), bytes.TrimSpace(output))
	}
	return nil
}

var bindOptions = strings.Fields("defaults ro rw exec noexec suid nosuid dev nodev atime noatime diratime nodiratime relatime strictatime")

// Bind shows a directory at a target, with some options of mount.
func Bind(ctx context.Context, source, target string, options []string) error {
	for option := range strings.FieldsFuncSeq(strings.Join(options, ","), func(r rune) bool { return r == ',' }) {
		if !slices.Contains(bindOptions, option) {
			return fmt.Errorf("the mount option %q means nothing to a directory: choose from %s", option, strings.Join(bindOptions, ", "))
		}
	}
	return mountOnce(target, func() error {
		if len(options) == 0 {
			return mounts.Mount(source, target, "", unix.MS_BIND, "")
		}
		return runMount(ctx, "--bind", "-o", strings.Join(options, ","), "--", source, target)
	})
}

// nfs has the share, as SERVER:PATH, for its handle.
type nfs struct{}

func (nfs) Publish(ctx context.Context, v *Volume, at Places) (string, error) {
	options := slices.Concat([]string{"rw"}, v.MountOptions)
	if v.ReadOnly {
		options = append(options, "ro")
	}
	return at.Target, mountOnce(at.Target, func() error {
		return runMount(ctx, "-t", "nfs", "-o", strings.Join(options, ","), "--", v.Handle, at.Target)
	})
}

func (nfs) Expand(context.Context, *Volume, Places, int64) error { return nil }

func (nfs) Unpublish(_ context.Context, _ Identity, at Places, _ bool) error {
	return mounts.Clear(at.Target)
}

// local has the path of a directory or of a block device for its handle.
type local struct{}

func (local) Publish(ctx context.Context, v *Volume, at Places) (string, error) {
	info, err := os.Stat(v.Handle)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("path %q does not exist", v.Handle)
	case err != nil:
		return "", err
	case info.IsDir() && !v.Block:
		return at.Target, Bind(ctx, v.Handle, at.Target, v.MountOptions)
	case info.Mode().Type() != fs.ModeDevice:
		return "", fmt.Errorf("path %q is not a block device", v.Handle)
	case v.Block:
		return v.Handle, nil
	}
	// This formats only a device on which blkid finds nothing at all.
	if err := mountOnce(at.Staging, func() error {
		return mountutils.NewSafeFormatAndMount(mountutils.NewWithoutSystemd(""), utilexec.New()).FormatAndMount(v.Handle, at.Staging, v.FSType, v.MountOptions)
	}); err != nil {
		return "", StagingError{err}
	}
	return at.Target, Bind(ctx, at.Staging, at.Target, nil)
}

func (local) Expand(_ context.Context, v *Volume, at Places, _ int64) error {
	if staged, err := mounts.Mounted(at.Staging); !staged {
		return err
	}
	_, err := mountutils.NewResizeFs(utilexec.New()).Resize(v.Handle, at.Staging)
	return err
}

func (local) Unpublish(_ context.Context, _ Identity, at Places, last bool) error {
	if err := mounts.Clear(at.Target); err != nil || !last {
		return err
	}
	return mounts.Clear(at.Staging)
}
