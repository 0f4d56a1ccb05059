// Package tally marks named regions of a program, which get exact counts of their own under `tally count`.
//
//	defer tally.Begin("parse").End()
//
// Regions nest, and belong to the goroutine that began them. Bare, a marker only tests a variable.
package tally

import (
	"runtime"
	"unsafe"
)

// As in <tally/region.h>.
const (
	requestBegin = 0x54410001
	requestEnd   = 0x54410002
	requestRead  = 0x54410003
)

var _, isCounted = Read()

// A Region is open until its End is called.
type Region struct{}

// Begin opens a region. tally knows threads and not goroutines, so the goroutine has a thread to itself until End.
// A name is cut at about 1,000 bytes, or at a NUL.
func Begin(name string) Region {
	if isCounted {
		begin(name)
	}
	return Region{}
}

func begin(name string) {
	var text [1024]byte
	copy(text[:len(text)-1], name)
	runtime.LockOSThread()
	request(requestBegin, unsafe.Pointer(&text), 0)
}

// End closes the goroutine's innermost region. Call it once, on the goroutine that called Begin.
func (Region) End() {
	if isCounted {
		request(requestEnd, nil, 0)
		runtime.UnlockOSThread()
	}
}

// Measure runs work in a region, which also ends if it panics.
func Measure(name string, work func()) {
	defer Begin(name).End()
	work()
}

// Counts is what a thread has executed since it started.
type Counts struct {
	Instructions, Loads, Stores, Prefetches                         uint64
	Branches, ConditionalBranches, Calls, Returns, IndirectBranches uint64
	Syscalls, RepIterations                                         uint64
}

// Read returns the counts of the current thread, or false when the program runs bare. Two readings can be subtracted
// if both are taken in one region, since the thread then stays the same.
func Read() (counts Counts, ok bool) {
	ok = request(requestRead, unsafe.Pointer(&counts), uint64(unsafe.Sizeof(counts)/8)) != 0
	return counts, ok
}
