"""A relay on loopback that counts the HTTP requests and bytes that pass, and can delay or refuse requests.

It runs in a process of its own, since Arrow holds Python's lock during some requests.
"""

import json
import re
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

# These clients wait for an answer before they ask again, so a request starts a read from the socket.
_REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE|PATCH) /\S* HTTP/1\.1\r\n")
_UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Traffic(NamedTuple):
    requests: int = 0
    uploaded: int = 0
    downloaded: int = 0


class Meter(subprocess.Popen):
    def __init__(self, port, delay_seconds=0.0):
        command = [sys.executable, "-I", __file__, str(port), str(delay_seconds)]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.address = self.stdout.readline().strip()

    def take(self):
        """Return the traffic since the last call."""
        print(file=self.stdin, flush=True)
        return Traffic(**json.loads(self.stdout.readline()))

    def refuse(self, text, times):
        """Answer 503 to the next requests whose first line holds this text."""
        print(json.dumps([text, times]), file=self.stdin, flush=True)
        self.stdout.readline()

    def __exit__(self, *error):
        self.kill()
        super().__exit__(*error)


class _Relay(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self, port, delay_seconds):
        super().__init__(("127.0.0.1", 0), None)
        self._port, self._delay_seconds = port, delay_seconds
        self.counts, self.lock = Counter(), threading.Lock()
        self.refused_text, self.refusals_left = "", 0

    def finish_request(self, client, address):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._pass_on, args=(server, client, "downloaded"), daemon=True)
            answers.start()
            self._pass_on(client, server, "uploaded")
            answers.join()

    def _pass_on(self, source, target, direction):
        with suppress(OSError):
            while chunk := source.recv(2**20):
                is_request = direction == "uploaded" and bool(_REQUEST_LINE.match(chunk))
                with self.lock:
                    self.counts.update({direction: len(chunk), "requests": int(is_request)})
                if is_request and self._refuses(chunk.partition(b"\r")[0].decode()):
                    source.sendall(_UNAVAILABLE)
                    break
                if is_request:
                    time.sleep(self._delay_seconds)
                target.sendall(chunk)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    def _refuses(self, line):
        with self.lock:
            refuses = self.refusals_left > 0 and self.refused_text in line
            self.refusals_left -= refuses
        return refuses


if __name__ == "__main__":
    relay = _Relay(int(sys.argv[1]), float(sys.argv[2]))
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    print(f"127.0.0.1:{relay.server_address[1]}", flush=True)
    for line in sys.stdin:
        with relay.lock:
            if line.strip():
                relay.refused_text, relay.refusals_left = json.loads(line)
            print(json.dumps(relay.counts), flush=True)
            relay.counts.clear()
