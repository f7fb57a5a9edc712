package disk

import (
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// unmap takes the pages that have been read out of the process. They stay in the kernel's cache,
// where they count as the file's and not as Proa's: the store holds its own copy of their content.
func unmap(tx *bbolt.Tx) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED) // it is only advice
}
