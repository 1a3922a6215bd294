// Allocates a little, under ever new labels, for the given seconds or with 0 for ever.
package main

import (
	"context"
	"os"
	"runtime/pprof"
	"strconv"
	"time"
)

var kept [32][]byte

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	start := time.Now()
	for n := 0; seconds == 0 || time.Since(start).Seconds() < seconds; n++ {
		pprof.Do(context.Background(), pprof.Labels("request", strconv.Itoa(n)), func(context.Context) {
			kept[n%len(kept)] = make([]byte, 256<<10)
			for until := time.Now().Add(time.Millisecond); time.Now().Before(until); {
			}
		})
		time.Sleep(100 * time.Millisecond)
	}
	pprof.Lookup("heap") // without a reader, the linker turns heap sampling off
}
