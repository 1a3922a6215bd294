package main

// void c_outer(int call_back);
import "C"

func init() {
	modes["cgo"] = func() { intoC(0) }
	modes["callback"] = func() { intoC(1) }
	modes["moved"] = func() {
		beforeCalls = moveStack
		onNewStack(func() { intoC(1) })
	}
}

var beforeCalls = func() {}

func onNewStack(work func()) {
	done := make(chan bool)
	go func() {
		work()
		done <- true
	}()
	<-done
}

// Outgrows the stack, and has other goroutines write over the old copies.
func moveStack() {
	grow(200)
	onNewStack(func() { grow(100) })
}

//go:noinline
func intoC(callBack C.int) {
	C.c_outer(callBack)
}

//export backInGo
func backInGo() {
	beforeCalls()
	calls()
}
