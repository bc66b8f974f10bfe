"""Serves a small BERT's embeddings on loopback, and reports each request to jetgov.

jetgov run --latency-target 200ms -- python examples/serve.py
curl --data 'a fine film' http://127.0.0.1:8000/
"""

from __future__ import annotations

import argparse
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from transformers import AutoModel, AutoTokenizer

import jetgov


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free one")
    parser.add_argument("--requests", type=int, help="stop after this many")
    arguments = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModel.from_pretrained(arguments.model).to(device).eval()
    one_at_a_time = threading.Lock()

    # Outside the lock, so that the latency includes the wait for the model.
    @jetgov.request
    def embed(text: str) -> list[float]:
        with one_at_a_time, torch.inference_mode():
            tokens = tokenizer(text, truncation=True, max_length=128, return_tensors="pt")
            return list(model(**tokens.to(device)).last_hidden_state[0].mean(0).tolist())

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = json.dumps(embed(text.decode(errors="replace"))).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_request(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", arguments.port), Handler) as server:
        # Closing the server then waits for the last answers.
        server.daemon_threads = False
        print(f"serving on http://127.0.0.1:{server.server_port}/", flush=True)
        for _ in itertools.islice(itertools.count(), arguments.requests):
            server.handle_request()


if __name__ == "__main__":
    main()
