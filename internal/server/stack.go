package server

import "net/http"

// growStack makes a request's fresh goroutine grow its stack once, while there is little to
// copy, rather than several times deep inside decoding and validation.
func growStack(method string) {
	switch method {
	case http.MethodGet:
		reserve[[5 << 10]byte](-1)
	case http.MethodPatch:
		reserve[[24 << 10]byte](-1)
	default:
		reserve[[12 << 10]byte](-1)
	}
}

// reserve needs room for a frame, which with a negative index it does not even clear.
//
//go:noinline
func reserve[Frame [5 << 10]byte | [12 << 10]byte | [24 << 10]byte](i int) byte {
	if i < 0 {
		return 0
	}
	var frame Frame
	return frame[i]
}
