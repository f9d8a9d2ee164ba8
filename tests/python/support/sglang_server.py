"""A stand-in for an SGLang server, which samples a model with transformers.

Its routes, fields, status codes and the order of a pause follow SGLang 1.0.1's http_server.py,
tokenizer_manager.py and api_types.py.
"""

import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
import transformers

# A server may have its own defaults. These would show in the log-probs if a request left one out.
DEFAULTS = {"temperature": 0.3, "top_k": 2, "top_p": 0.5, "min_p": 0.1, "repetition_penalty": 1.3}
NEUTRAL = {"top_k": -1, "top_p": 1, "min_p": 0, "repetition_penalty": 1}
FIELDS = {*DEFAULTS, "max_new_tokens", "min_new_tokens", "stop_token_ids", "ignore_eos", "n"}
FIELDS |= {"frequency_penalty", "presence_penalty", "sampling_seed"}
ADMIN_KEY = "the admin's key"
ADMIN_ROUTES = ("/pause_generation", "/continue_generation", "/update_weight")
transformers.logging.disable_progress_bar()
LOADING = threading.Lock()  # transformers patches torch while it loads.


class SglangServer:
    def __init__(self, model, key=None, admin_key=ADMIN_KEY):
        self.key, self.admin_key = key, admin_key
        self.state = threading.Condition()
        self.scheduler = threading.Lock()  # Which does one thing at a time.
        self.while_loading = lambda: None
        self.model_folder, self.port = model, 0
        self.updates, self.requests, self.scrapes = [], [], 0
        self.other_load = 0  # Requests of other clients, as the metrics have them.
        self.intercept = lambda path, body: None  # May answer in the server's place.
        self.holds = lambda ids, made: False  # Whether a request waits here to be aborted.
        self.start()

    def start(self):
        """Again on the same port, and with the weights that it first had."""
        self.load(self.model_folder)
        self.version, self.paused, self.running, self.connections = "default", False, 0, []
        self.http = Listener(("127.0.0.1", self.port), Handler)
        self.http.owner, self.port = self, self.http.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.http.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.http.shutdown()
        self.http.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def load(self, folder):
        with LOADING:
            self.model = transformers.AutoModelForCausalLM.from_pretrained(folder)

    def refusal(self, path, authorization):
        is_admin = path.startswith(ADMIN_ROUTES)
        if is_admin and not self.admin_key:
            return 403, {"error": "Forbidden"}
        key = self.admin_key if is_admin else self.key
        return (
            (401, {"error": "Unauthorized"}) if key and authorization != f"Bearer {key}" else None
        )

    def answer(self, path, body):
        if answer := self.intercept(path, body):
            return answer
        route = getattr(self, path.removeprefix("/"), None)
        return route(body) if route else (404, {"detail": "Not Found"})

    def model_info(self, _):
        return 200, {"model_path": str(self.model_folder), "weight_version": self.version}

    def server_info(self, _):
        with self.scheduler:
            return 200, {"version": "1.0.1"}

    def metrics(self, _):
        self.scrapes += 1
        requests = self.running + self.other_load
        gauges = {
            "num_running_reqs": requests,
            "num_queue_reqs": 0,
            "num_used_tokens": 9 * requests,
        }
        return 200, "".join(
            f'# TYPE sglang:{name} gauge\nsglang:{name}{{model_name="a b",tp_rank="0"}} {value}.0\n'
            for name, value in gauges.items()
        )

    def pause_generation(self, body):
        assert body.get("mode", "abort") == "abort"
        with self.state:
            self.paused = True
            self.state.notify_all()
            self.state.wait_for(lambda: self.running == 0)
        return 200, {"message": "Paused.", "status": "ok"}

    def update_weights_from_disk(self, body):
        with self.scheduler:
            self.while_loading()
            return self.update(body)

    def update(self, body):
        if self.running:
            return 400, {"success": False, "message": "The cache was not flushed."}
        try:
            self.load(body["model_path"])
        except OSError as error:
            return 400, {"success": False, "message": str(error), "num_paused_requests": 0}
        self.version = body["weight_version"]
        self.updates.append(int(self.version.rpartition("-")[2]))
        return 200, {"success": True, "message": "Loaded.", "num_paused_requests": 0}

    def update_weight_version(self, body):
        if "new_version" not in body:
            return 400, {"message": "Field required: new_version"}
        self.version = body["new_version"]
        return 200, {"success": True}

    def continue_generation(self, _):
        with self.state:
            self.paused = False
            self.state.notify_all()
        return 200, {"message": "Continued.", "status": "ok"}

    def generate(self, body):
        if unknown := body["sampling_params"].keys() - FIELDS:
            return 400, {"error": f"unknown field {min(unknown)}"}
        with self.state:
            self.state.wait_for(lambda: not self.paused)
            self.running += 1
        try:
            made, reason = self.sample(body["input_ids"], DEFAULTS | body["sampling_params"])
            self.requests.append((body["input_ids"], [token for _, token, _ in made], reason))
            facts = {"finish_reason": {"type": reason}, "weight_version": self.version}
            if made:  # One that is aborted in the queue has none.
                facts["prompt_tokens"] = len(body["input_ids"])
            if body.get("return_logprob"):
                facts["output_token_logprobs"] = made
            return 200, {"output_ids": [token for _, token, _ in made], "meta_info": facts}
        finally:
            with self.state:
                self.running -= 1
                self.state.notify_all()

    @torch.no_grad()
    def sample(self, ids, settings):
        assert NEUTRAL.items() <= settings.items()
        generator = torch.Generator().manual_seed(settings.get("sampling_seed", 42))
        made, tokens = [], []
        while len(made) < settings["max_new_tokens"]:
            with self.state:
                self.state.wait_for(lambda: self.paused or not self.holds(ids, tokens))
                if self.paused:
                    return made, "abort"
            logits = self.model(torch.tensor([ids + tokens])).logits[0, -1].float()
            logprobs = (logits / (settings["temperature"] or 1)).log_softmax(-1)
            drawn = logprobs.exp().multinomial(1, generator=generator)
            tokens.append(int(drawn if settings["temperature"] else logprobs.argmax()))
            made.append([float(logprobs[tokens[-1]]), tokens[-1], None])
            if tokens[-1] in settings["stop_token_ids"] and not settings["ignore_eos"]:
                return made, "stop"
        return made, "length"


class Listener(ThreadingHTTPServer):
    request_queue_size = 1024


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner.connections.append(self.connection)
        with contextlib.suppress(OSError):  # Its caller has hung up.
            super().handle()

    def do_POST(self):
        owner = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        refusal = owner.refusal(self.path, self.headers["Authorization"])
        status, reply = refusal or owner.answer(self.path, body)
        data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass
