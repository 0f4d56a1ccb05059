//go:build !(linux && amd64)

package tally

import "unsafe"

func request(code uint64, pointer unsafe.Pointer, number uint64) uint64 {
	return 0
}
