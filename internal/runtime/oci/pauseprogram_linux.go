package oci

import (
	"encoding/binary"
	"fmt"
	goruntime "runtime"
)

// pauseProgram returns an executable that sleeps for ever, and that ignores SIGCHLD, which has
// the kernel reap its children. It is spelled out here because it then needs no libraries, no
// image and no build step, and takes a few pages of memory where a Go program takes hundreds.
func pauseProgram() ([]byte, error) {
	switch goruntime.GOARCH {
	case "amd64":
		return executable(62, []byte{
			0x6a, 0, 0x6a, 0, 0x6a, 0, // push 0, thrice: mask, restorer, flags
			0x6a, 1, // push SIG_IGN
			0xbf, 17, 0, 0, 0, // mov edi, SIGCHLD
			0x48, 0x89, 0xe6, // mov rsi, rsp
			0x31, 0xd2, // xor edx, edx
			0x41, 0xba, 8, 0, 0, 0, // mov r10d, the size of the mask
			0xb8, 13, 0, 0, 0, // mov eax, SYS_rt_sigaction
			0x0f, 0x05, // syscall
			0xb8, 34, 0, 0, 0, // again: mov eax, SYS_pause
			0x0f, 0x05, // syscall
			0xeb, 0xf7, // jmp again
		})
	case "arm64":
		return executable(183, []uint32{
			0xd2800020, // mov x0, SIG_IGN
			0xa9bf7fff, // stp xzr, xzr, [sp, -16]!: restorer, mask
			0xa9bf7fe0, // stp x0, xzr, [sp, -16]!: handler, flags
			0xd2800220, // mov x0, SIGCHLD
			0x910003e1, // mov x1, sp
			0xd2800002, // mov x2, 0
			0xd2800103, // mov x3, the size of the mask
			0xd28010c8, // mov x8, SYS_rt_sigaction
			0xd4000001, // svc 0
			0xd2800000, // again: mov x0, 0
			0xd2800001, // mov x1, 0
			0xd2800003, // mov x3, 0
			0xd2800928, // mov x8, SYS_ppoll
			0xd4000001, // svc 0
			0x17fffffb, // b again
		})
	}
	return nil, fmt.Errorf("shareProcessNamespace works on amd64 and arm64, not on %s", goruntime.GOARCH)
}

// executable wraps code in a little-endian ELF64 file with one segment.
func executable[Word byte | uint32](machine uint16, code []Word) (file []byte, err error) {
	const address, fileHeader, segmentHeader, readAndRun = 0x400000, 64, 56, 5
	size := uint64(fileHeader + segmentHeader + binary.Size(code))
	for _, part := range []any{
		[16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1},
		[]uint16{2, machine}, uint32(1), // type, machine, version
		[]uint64{address + fileHeader + segmentHeader, fileHeader, 0}, uint32(0), // entry, segments, sections, flags
		[]uint16{fileHeader, segmentHeader, 1, 0, 0, 0},                             // sizes and counts
		[]uint32{1, readAndRun}, []uint64{0, address, address, size, size, 1 << 16}, // the segment, which is the whole file
		code,
	} {
		if file, err = binary.Append(file, binary.LittleEndian, part); err != nil {
			return nil, err
		}
	}
	return file, nil
}
