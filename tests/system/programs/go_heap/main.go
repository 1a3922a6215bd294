// Leaks among churn. Each byte on stdin runs a round, and the end of stdin ends the program:
//
//	r  allocate and collect    f  free what has leaked    x  run a child    c  go through C
//
// Any other byte only collects.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

const leaks, leakSize, churns, churnSize = 1024, 64 << 10, 32768, 8 << 10

var (
	kept     [][]byte
	sink     []byte
	throughC func()
	atEnd    = func() {}
)

func inlinedInner() []byte { return make([]byte, leakSize) }
func inlinedOuter() []byte { return inlinedInner() }

//go:noinline
func leak() {
	for i := 0; i < leaks; i++ {
		kept = append(kept, inlinedOuter())
	}
}

//go:noinline
func churn() {
	for i := 0; i < churns; i++ {
		sink = make([]byte, churnSize)
	}
}

// The runtime grows the string, so its frames lead the stack.
//
//go:noinline
func join(text string) int {
	return len(text + text)
}

//go:noinline
func descend(depth int, then func()) {
	if depth == 0 {
		then()
	} else {
		descend(depth-1, then)
	}
}

func main() {
	if os.Getenv("DENSE") != "" {
		runtime.MemProfileRate = 16 << 10
	}
	fmt.Println("ready")
	for n, order := 1, []byte{0}; ; n++ {
		if got, _ := os.Stdin.Read(order); got == 0 {
			break
		}
		switch order[0] {
		case 'r':
			leak()
			churn()
			join(string(make([]byte, 8<<20)))
			descend(5, func() { sink = make([]byte, 16<<20) })
			descend(300, func() { sink = make([]byte, 16<<20) })
		case 'f':
			kept = nil
		case 'x':
			exec.Command("true").Run()
		case 'c':
			throughC()
		}
		sink = nil
		runtime.GC()
		fmt.Printf("done %d\n", n)
	}
	atEnd()
	time.Sleep(500 * time.Millisecond) // for a last reading, on a busy machine
}
