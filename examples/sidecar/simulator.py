"""Stands in for a simulator in another process: a boat that the wind pushes off its mooring, for ever.

Each connection is one world. A request and its answer are each a line of JSON.
"""

import json
import os
import socketserver

ADDRESS = ("127.0.0.1", int(os.environ.get("SIMULATOR_PORT", "7600")))


class World(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        position, noise = 0.0, 0
        for line in self.rfile:
            request = json.loads(line)
            if "set" in request:
                position, noise = request["set"]
            else:
                noise = (noise * 6364136223846793005 + 1442695040888963407) % 2**64
                position = max(-3, min(3, position + 0.3 * request["thrust"] + noise / 2**65 - 0.15))
            self.wfile.write(json.dumps([position, noise]).encode() + b"\n")


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128


if __name__ == "__main__":
    Server(ADDRESS, World).serve_forever()
