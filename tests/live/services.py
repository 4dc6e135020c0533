"""A real service on loopback, and a proxy in front of it that loses answers."""

import contextlib
import socket
import socketserver
import threading

import uvicorn

from upcurve._server.worker import build_app


@contextlib.contextmanager
def serving(store, *tokens):
    """In a thread, where it shares this process's compiled code."""
    config = uvicorn.Config(build_app(store, *tokens), log_level="warning", ws="none")
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def losing_answers(url, is_lost):
    """The service carries each request out. Where `is_lost()`, its caller never hears so."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as service:
                threading.Thread(target=self.pass_on, args=[service], daemon=True).start()
                with contextlib.suppress(OSError):
                    while (part := service.recv(2**16)) and not (
                        part.startswith(b"HTTP/") and is_lost()
                    ):
                        self.request.sendall(part)
                    self.request.shutdown(socket.SHUT_RDWR)

        def pass_on(self, service):
            with contextlib.suppress(OSError):
                while part := self.request.recv(2**16):
                    service.sendall(part)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()
