// Usage: receiver CERTIFICATE_AND_KEY DIRECTORY
//
// Accepts any push over TLS on loopback, by HTTP/1.1, HTTP/2 or gRPC, and keeps each body in a file
// of DIRECTORY. It prints its port, and then a line for each push: the file's name, the time in
// seconds since 1970, and the bytes read from all connections so far.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

var pushes, wireBytes atomic.Int64

type countingListener struct{ net.Listener }
type countingConn struct{ net.Conn }

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countingConn{conn}, err
}

func (c countingConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	wireBytes.Add(int64(n))
	return n, err
}

func keep(reply http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return // the sender was stopped
	}
	name := fmt.Sprint("push-", pushes.Add(1))
	if err := os.WriteFile(filepath.Join(os.Args[2], name), body, 0o644); err != nil {
		log.Fatal(err)
	}
	fmt.Println(name, float64(time.Now().UnixMilli())/1e3, wireBytes.Load())

	kind := request.Header.Get("Content-Type")
	reply.Header().Set("Content-Type", kind)
	if strings.HasPrefix(kind, "application/grpc") {
		reply.Header().Set("Trailer", "Grpc-Status")
		reply.Write(make([]byte, 5)) // an empty message
		reply.Header().Set("Grpc-Status", "0")
	}
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	log.Fatal(http.ServeTLS(countingListener{listener}, http.HandlerFunc(keep), os.Args[1], os.Args[1]))
}
