// Goroutines build trees and drop them, which keeps the collector busy.
package main

import "fmt"

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return &tree{}
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func (t *tree) size() int {
	if t == nil {
		return 0
	}
	return 1 + t.left.size() + t.right.size()
}

func main() {
	sizes := make(chan int)
	for worker := 0; worker < 8; worker++ {
		go func() {
			for i := 0; i < 40; i++ {
				sizes <- grow(13).size()
			}
		}()
	}
	total := 0
	for i := 0; i < 8*40; i++ {
		total += <-sizes
	}
	fmt.Println(total)
}
