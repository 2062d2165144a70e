"""Peers that behave as a test tells them to."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pynetdicom import AE, AllStoragePresentationContexts, build_context, evt

from benchmarks.rig.processes import LOOPBACK
from node.network.contexts import PLAIN_SYNTAXES


class Archive:
    """A storage SCP that takes no compressed syntax, and keeps each request."""

    def __init__(self, title, handlers=()):
        self.title, self.requests, self.answer = title, [], lambda: 0
        contexts = [
            build_context(each.abstract_syntax, list(PLAIN_SYNTAXES)) for each in AllStoragePresentationContexts
        ]
        handlers = [(evt.EVT_C_STORE, self._store), *handlers]
        self.server = AE(title).start_server((LOOPBACK, 0), False, evt_handlers=handlers, contexts=contexts)

    def _store(self, event):
        self.requests.append(event.request)
        return self.answer()

    @property
    def stored(self):
        return {each.AffectedSOPInstanceUID: each.DataSet.getvalue() for each in self.requests}

    def peer(self, **settings):
        return {"ae_title": self.title, "host": LOOPBACK, "port": self.server.server_address[1]} | settings

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.shutdown()


class WebArchive(ThreadingHTTPServer):
    """Gives every request the same `answer`: a status, a content type and a body. With none, it hangs up."""

    def __init__(self, answer, tls=None):
        super().__init__((LOOPBACK, 0), _Handler)
        self.answer, self.url = answer, f"http{'s' if tls else ''}://{LOOPBACK}:{self.server_address[1]}/studies"
        self.authorizations = []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.authorizations.append(self.headers["Authorization"])
        if self.server.answer:
            code, kind, body = self.server.answer
            self.send_response(code)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    def do_GET(self):
        self.do_POST()
