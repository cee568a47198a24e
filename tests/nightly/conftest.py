import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def webhook():
    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.messages += [body["text"]] * (server.status == 200)
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.messages, server.status = [], 200
        server.env = {"TRACKER_WEBHOOK_URL": f"http://127.0.0.1:{server.server_port}/hooks/s3cret"}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
