// Usage: work MODE MILLISECONDS. Burns that much CPU time in a known stack.
package main

import (
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"syscall"
	"time"
)

var modes = map[string]func(){"calls": calls, "clock": clock, "switches": switches}
var sink uint64

//go:noinline
func leaf(x uint64) uint64 {
	for i := 0; i < 4; i++ {
		x = x*x + 3
	}
	return x
}

// Mostly prologue and epilogue.
//
//go:noinline
func framed(x uint64) uint64 {
	return leaf(x) + 1
}

func inlinedInner(x uint64) uint64 {
	return framed(x) // in inlinedInner
}

func inlinedOuter(x uint64) uint64 {
	return inlinedInner(x) // in inlinedOuter
}

//go:noinline
func calls() {
	for i := 0; i < 1000000; i++ {
		sink = inlinedOuter(sink) // in calls
	}
}

//go:noinline
func clock() {
	for i := 0; i < 20000; i++ {
		sink += uint64(time.Now().Nanosecond())
	}
}

//go:noinline
func grow(depth int) int {
	var frame [64]int
	frame[depth%64] = depth
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + frame[sink%64]
}

// The scheduler, the collector and stack growth.
//
//go:noinline
func switches() {
	done := make(chan []byte)
	for i := 0; i < 200; i++ {
		go func() {
			runtime.Gosched()
			done <- make([]byte, 8192+grow(40)%2)
		}()
		<-done
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Keeps this thread in Go's signal handler, which answers SIGURG by faking a call.
func interrupt(tid int) {
	for {
		syscall.Tgkill(os.Getpid(), tid, syscall.SIGURG)
		runtime.GC()
	}
}

func main() {
	ms, _ := strconv.Atoi(os.Args[2])
	work := modes[os.Args[1]]
	if os.Args[1] == "signals" {
		runtime.LockOSThread()
		pprof.StartCPUProfile(io.Discard)
		go interrupt(syscall.Gettid())
		work = calls
	}
	for cpuTime() < time.Duration(ms)*time.Millisecond {
		work()
	}
}
