"""A loopback HTTP proxy that records what it sees, and passes everything to one port."""
import select
import socket
import socketserver
import threading


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        head = b""
        while (line := self.rfile.readline()).strip():
            head += line
        self.server.heads.append(head.decode())
        if not head.startswith(b"CONNECT "):
            self.wfile.write(b"HTTP/1.1 405 Only tunnels\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.connection: target, target: self.connection}
            try:
                while True:
                    source = select.select(list(other), [], [])[0][0]
                    if not (data := source.recv(65536)):
                        return
                    other[source].sendall(data)
            except ConnectionError:
                pass


class ProxyServer(socketserver.ThreadingTCPServer):
    """`heads` has the request line and headers of each connection."""

    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.heads, self.target_port = [], target_port
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
