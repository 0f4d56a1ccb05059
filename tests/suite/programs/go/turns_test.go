// Each benchmark's name ends in the number of turns that it times.
package loops

import (
	"fmt"
	"testing"
)

func TestIsNotRun(t *testing.T) { t.Fatal("it ran") }

func BenchmarkReset100(b *testing.B) {
	Turns(100000)
	b.ResetTimer()
	for i := 0; i < b.N; i++ {
		Turns(100)
	}
}

func BenchmarkStopped1000(b *testing.B) {
	for i := 0; i < b.N; i++ {
		b.StopTimer()
		Turns(5000)
		b.StartTimer()
		Turns(1000)
	}
}

func BenchmarkParts(b *testing.B) {
	for _, count := range []int{200, 2000} {
		b.ResetTimer()
		b.Run(fmt.Sprint("a+b/", count), func(b *testing.B) {
			for i := 0; i < b.N; i++ {
				Turns(count)
			}
		})
		Turns(100000)
	}
	b.Run("broken", func(b *testing.B) { b.Fatal("no input") })
}

func BenchmarkParallel30000(b *testing.B) {
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			Turns(30000)
		}
	})
}

func BenchmarkSkipped(b *testing.B) { b.Skip() }
