package tally

import "unsafe"

// request makes Valgrind's client request, and returns 0 when nothing answers.
//
//go:noescape
func request(code uint64, pointer unsafe.Pointer, number uint64) uint64
