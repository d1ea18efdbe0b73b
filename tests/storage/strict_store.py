"""An S3 server on loopback with the limits of hosted stores, which the real server in our tests does not have."""

import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from zlib import crc32


class StrictStore(ThreadingHTTPServer):
    """It allows only keys under `scope`, one write a second to a key, no copy in parts, and no checksum headers."""

    def __init__(self, scope):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scope, self.objects, self.written_at = scope, {}, {}
        self.refusals, self.downloads, self.uploaded_bytes = [], Counter(), 0
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def respond(self):
        url, store = urlsplit(self.path), self.server
        key, query = unquote(url.path)[1:].partition("/")[2], dict(parse_qsl(url.query, keep_blank_values=True))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        source = unquote(self.headers.get("x-amz-copy-source", "")).lstrip("/").partition("/")[2]
        if not (key or query.get("prefix", "")).startswith(store.scope):
            return self._refuse(403, "AccessDenied")
        if any(name.lower().startswith(("x-amz-checksum", "x-amz-sdk-checksum")) for name in self.headers):
            return self._refuse(403, "SignatureDoesNotMatch")
        if "uploads" in query:
            return self._refuse(501, "NotImplemented")
        if not key:
            return self._send(200, self._listing(query["prefix"]))
        if self.command == "DELETE":
            store.objects.pop(key, None)
            return self._send(204)
        if (source or self.command != "PUT") and (source or key) not in store.objects:
            return self._send(403, _error("AccessDenied"))  # As S3 does, for a user who may not list the whole bucket.
        if self.command != "PUT":
            store.downloads[key] += self.command == "GET"
            return self._send(200, store.objects[key])
        if time.monotonic() - store.written_at.get(key, -1) < 1:
            return self._refuse(429, "TooManyRequests")
        store.written_at[key], store.objects[key] = time.monotonic(), store.objects[source] if source else body
        store.uploaded_bytes += len(body)
        return self._send(200, b"<CopyObjectResult/>" if source else b"")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass

    def _listing(self, prefix):
        entries = [
            f"<Contents><Key>{key}</Key><Size>{len(data)}</Size><ETag>{crc32(data)}</ETag></Contents>"
            for key, data in sorted(self.server.objects.items())
            if key.startswith(prefix)
        ]
        return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()

    def _refuse(self, status, code):
        self.server.refusals.append(f"{code} for {self.command} {self.path}")
        self._send(status, _error(code))

    def _send(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")


def _error(code):
    return f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
