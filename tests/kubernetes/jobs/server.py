#!/usr/bin/python3
"""Stands in for llama-server: each POST gets a short reply in OpenAI's form."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

REPLY = {
    "choices": [{"message": {"content": "hello"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 3, "completion_tokens": 7},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(REPLY).encode())

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()


HTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()
