// The mixed load's Go program: parses, encodes and compresses, and writes a byte for each round.
package main

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"fmt"
	"go/format"
	"os"
	"strings"
)

type order struct {
	ID    int
	Items map[string][]float64
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func handle(source []byte, packer *flate.Writer) {
	formatted, err := format.Source(source)
	check(err)
	orders := make([]order, 50)
	for i := range orders {
		orders[i] = order{i, map[string][]float64{fmt.Sprint("item", i): {1.5, float64(i)}}}
	}
	encoded, err := json.Marshal(orders)
	check(err)
	check(json.Unmarshal(encoded, new(any)))
	packer.Reset(new(bytes.Buffer))
	_, err = packer.Write(append(formatted, encoded...))
	check(err)
	check(packer.Close())
}

func main() {
	function := "func f(n int) int { for i := range n { if i%2 == 0 { n += f(i-1) } }; return n }\n"
	source := []byte("package p\n" + strings.Repeat(function, 40))
	packer, err := flate.NewWriter(nil, flate.DefaultCompression)
	check(err)
	for {
		handle(source, packer)
		os.Stdout.WriteString("\n")
	}
}
