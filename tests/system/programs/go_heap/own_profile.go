//go:build !unsampled

package main

import (
	"os"
	"runtime/pprof"
)

func init() {
	atEnd = func() {
		if len(os.Args) > 1 {
			file, _ := os.Create(os.Args[1])
			pprof.WriteHeapProfile(file)
		}
	}
}
