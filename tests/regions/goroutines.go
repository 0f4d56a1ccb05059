// Each leaf adds up 1,000 numbers. The goroutines grow their stacks, wait for each other, and have their stacks shrunk.
package main

import (
	"runtime"
	"sync"
)

//go:noinline
func inside() (sum int) {
	for i := 0; i < 1000; i++ {
		sum += i
	}
	return
}

//go:noinline
func outside() (sum int) {
	for i := 0; i < 1000; i++ {
		sum += i
	}
	return
}

//go:noinline
func served() (sum int) {
	for i := 0; i < 1000; i++ {
		sum += i
	}
	return
}

//go:noinline
func descend(depth int, bottom func()) int {
	var room [64]int
	if depth == 0 {
		bottom()
		return 0
	}
	room[depth%64] = descend(depth-1, bottom)
	return room[0]
}

// It calls inside 4 times, and has served called once.
//
//go:noinline
func chosen(requests chan chan int, panics bool) {
	descend(300, func() { inside(); runtime.Gosched() })
	runtime.GC()
	inside()
	answer := make(chan int)
	go func() { answer <- inside() }()
	<-answer
	requests <- answer
	<-answer
	inside()
	if panics {
		panic("on purpose")
	}
}

func work(requests chan chan int, panics bool) {
	defer func() { _ = recover() }()
	chosen(requests, panics)
}

func main() {
	requests := make(chan chan int)
	go func() {
		for answer := range requests {
			answer <- served()
		}
	}()
	var group sync.WaitGroup
	for i := 0; i < 4; i++ {
		group.Add(1)
		go func() {
			for round := 0; round < 5; round++ {
				work(requests, round%2 == 0)
				outside()
				descend(20, func() { outside() })
			}
			group.Done()
		}()
	}
	group.Wait()
}
