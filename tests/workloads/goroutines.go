// Eight goroutines each call `step` 5 times. It sleeps 2 ms, and so may end on another thread, and
// `deepen`, which calls itself 20 times with a large frame, makes each goroutine's stack move.
package main

import (
	"fmt"
	"sync"
	"time"
)

//go:noinline
func deepen(depth int) byte {
	var frame [2048]byte
	if depth > 0 {
		frame[depth] = deepen(depth - 1)
	}
	return frame[depth*7%2048]
}

//go:noinline
func step() {
	deepen(20)
	time.Sleep(2 * time.Millisecond)
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for j := 0; j < 5; j++ {
				step()
			}
		}()
	}
	group.Wait()
	fmt.Println("done")
}
