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
	"unsafe"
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

// Keeps this thread in Go's signal handler, which answers SIGPROF by walking the stack. Unlike
// another thread, a timer needs no second CPU to send its signals.
func signalOften(tid int) {
	const clockMonotonic, sigevThreadID = 1, 4
	event := [16]int32{2: int32(syscall.SIGPROF), 3: sigevThreadID, 4: int32(tid)}
	times := [2]syscall.Timespec{{Nsec: 89_000}, {Nsec: 89_000}}
	var timer int32
	syscall.Syscall(syscall.SYS_TIMER_CREATE, clockMonotonic, uintptr(unsafe.Pointer(&event)),
		uintptr(unsafe.Pointer(&timer)))
	syscall.Syscall6(syscall.SYS_TIMER_SETTIME, uintptr(timer), 0,
		uintptr(unsafe.Pointer(&times)), 0, 0, 0)
}

// Go answers SIGURG by faking a call.
func interrupt(tid int) {
	for {
		syscall.Tgkill(os.Getpid(), tid, syscall.SIGURG)
		runtime.GC()
	}
}

func main() {
	ms, _ := strconv.Atoi(os.Args[2])
	work := modes[os.Args[1]]
	if os.Args[1] == "signals" || os.Args[1] == "many-signals" {
		runtime.LockOSThread()
		pprof.StartCPUProfile(io.Discard)
		go interrupt(syscall.Gettid())
		work = calls
	}
	if os.Args[1] == "many-signals" { // more than an emulated CPU could answer
		signalOften(syscall.Gettid())
	}
	for cpuTime() < time.Duration(ms)*time.Millisecond {
		work()
	}
}
