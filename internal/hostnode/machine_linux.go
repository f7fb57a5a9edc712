package hostnode

import (
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-project/proa/internal/node"
)

const maxPods = 110

func capacity(dir string) (corev1.ResourceList, error) {
	var system unix.Sysinfo_t
	var disk unix.Statfs_t
	if err := unix.Sysinfo(&system); err != nil {
		return nil, err
	}
	if err := unix.Statfs(dir, &disk); err != nil {
		return nil, err
	}
	return corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(int64(system.Totalram)*int64(system.Unit), resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(int64(disk.Blocks)*int64(disk.Bsize), resource.BinarySI), //nolint:unconvert // narrower on some processors
		corev1.ResourcePods:             *resource.NewQuantity(maxPods, resource.DecimalSI),
	}, nil
}

// textOf returns "" for a file that this host lacks, since all that are read here are optional.
func textOf(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

func systemInfo() corev1.NodeSystemInfo {
	info := corev1.NodeSystemInfo{
		OperatingSystem: runtime.GOOS, Architecture: runtime.GOARCH,
		MachineID: textOf("/etc/machine-id"), BootID: textOf("/proc/sys/kernel/random/boot_id"),
		KernelVersion: textOf("/proc/sys/kernel/osrelease"),
	}
	for line := range strings.Lines(textOf("/etc/os-release")) {
		if name, is := strings.CutPrefix(line, "PRETTY_NAME="); is {
			info.OSImage = strings.Trim(name, "\"\n")
		}
	}
	return info
}

func hostDNS() node.DNS {
	dns := node.DNS{HostHosts: []byte(textOf("/etc/hosts"))}
	for line := range strings.Lines(textOf("/etc/resolv.conf")) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "nameserver":
			dns.Host.Nameservers = append(dns.Host.Nameservers, words[1])
		case words[0] == "options":
			dns.Host.Options = append(dns.Host.Options, words[1:]...)
		case words[0] == "search":
			dns.Host.Searches = nil
			for _, domain := range words[1:] {
				if domain = strings.TrimSuffix(domain, "."); domain != "" {
					dns.Host.Searches = append(dns.Host.Searches, domain)
				}
			}
		}
	}
	return dns
}

// hostAddress returns the source address of the default route, if there is one. Connecting
// a UDP socket sends nothing.
func hostAddress(otherwise netip.Addr) netip.Addr {
	connection, err := net.Dial("udp4", "203.0.113.1:9")
	if err != nil {
		return otherwise
	}
	defer func() { _ = connection.Close() }()
	return connection.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}
