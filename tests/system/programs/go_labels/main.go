// labels MODE MILLISECONDS: burns that much CPU time under pprof labels.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var sink uint64

//go:noinline
func burn(turns int) {
	x := sink
	for i := 0; i < turns; i++ {
		x = x*x + 1
	}
	sink = x
}

//go:noinline
func unlabelled() {
	burn(1_000_000)
}

// Each goroutine works only on its turn, so the shares do not depend on the scheduler.
func worker(turns int, labels ...string) chan bool {
	turn := make(chan bool)
	go pprof.Do(context.Background(), pprof.Labels(labels...), func(context.Context) {
		for range turn {
			burn(turns)
			turn <- true
		}
	})
	return turn
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func shares(end time.Duration) {
	workers := []chan bool{
		worker(3_000_000, "tenant", "big", "span_id", "00000000000000aa",
			"trace_id", strings.Repeat("b", 32)),
		worker(1_000_000, "tenant", "small", "profile_id", "00000000000000cc"),
	}
	for cpuTime() < end {
		for _, turn := range workers {
			turn <- true
			<-turn
		}
		unlabelled()
	}
}

func unruly(end time.Duration) {
	for n := 0; cpuTime() < end; n++ {
		labels := pprof.Labels("request", strconv.Itoa(n), "service_name", "other", "pid", "1",
			"__name__", "x", "span_id", "no", "long", strings.Repeat("v", 5000),
			strings.Repeat("k", 5000), "v", "http.route", "/a\xff\n", "zone", "z")
		pprof.Do(context.Background(), labels, func(context.Context) { burn(500_000) })
	}
}

func main() {
	ms, _ := strconv.Atoi(os.Args[2])
	runtime.GOMAXPROCS(1)
	fmt.Println("ready")
	map[string]func(time.Duration){"shares": shares, "unruly": unruly}[os.Args[1]](
		time.Duration(ms) * time.Millisecond)
}
