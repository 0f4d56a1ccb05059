package inner

import (
	"loops"
	"os"
	"testing"
)

func BenchmarkInItsFolder300(b *testing.B) {
	if _, err := os.Stat("inner_test.go"); err != nil {
		b.Fatal(err)
	}
	b.ResetTimer()
	for i := 0; i < b.N; i++ {
		loops.Turns(300)
	}
}
