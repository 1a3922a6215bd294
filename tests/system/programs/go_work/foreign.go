package main

// void c_outer(int call_back);
import "C"

func init() {
	modes["cgo"] = func() { intoC(0) }
	modes["callback"] = func() { intoC(1) }
}

//go:noinline
func intoC(callBack C.int) {
	C.c_outer(callBack)
}

//export backInGo
func backInGo() {
	calls()
}
