package main

// #include <stdlib.h>
// static __attribute__((noinline)) void c_leak(void) { void *volatile p = malloc(1000); (void)p; }
import "C"

import "sync"

// Goroutines call malloc from stacks that keep growing, and so moving.
func init() {
	throughC = func() {
		var group sync.WaitGroup
		for i := 0; i < 8; i++ {
			group.Add(1)
			go func() {
				defer group.Done()
				for depth := 0; depth < 25; depth++ {
					descend(depth*400, func() { C.c_leak() })
				}
			}()
		}
		group.Wait()
	}
}
