"""A stand-in for the Hugging Face hub on loopback, which serves one data set to the real client."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import yaml

COMMIT = "0123456789abcdef0123456789abcdef01234567"


@contextlib.contextmanager
def serve_dataset(name, folder):
    """Yields the value for HF_ENDPOINT."""
    files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    entries = [
        {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
        for path, data in files.items()
    ]
    folders = {path.rpartition("/")[0] for path in files} - {""}
    entries += [{"type": "directory", "path": path, "oid": COMMIT} for path in folders]
    card = yaml.safe_load(files["README.md"].split(b"---")[1])
    siblings = [{"rfilename": path} for path in files]
    info = {"id": name, "sha": COMMIT, "cardData": card, "siblings": siblings}

    def answer(path, query):
        if path.startswith(f"/datasets/{name}/resolve/"):
            return files.get(path.split("/", 6)[6])
        if path.startswith(f"/api/datasets/{name}/tree/"):
            under = "/".join(path.split("/")[7:])
            inside = [e for e in entries if e["path"].startswith(under) and e["path"] != under]
            direct = [e for e in inside if e["path"].rpartition("/")[0] == under]
            return json.dumps(inside if "recursive=true" in query.lower() else direct).encode()
        if path.startswith(f"/api/datasets/{name}/paths-info/"):
            return json.dumps([e for e in entries if f"paths={e['path']}&" in query + "&"]).encode()
        return json.dumps(info).encode() if path.startswith(f"/api/datasets/{name}") else None

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            url = urlparse(self.path)
            form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            body = answer(unquote(url.path), unquote(url.query + form))
            self.send_response(404 if body is None else 200)
            if body is None:
                self.send_header(
                    "X-Error-Code", "EntryNotFound" if name in url.path else "RepoNotFound"
                )
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{hashlib.sha1(body or b"").hexdigest()}"')
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body or b"")

        do_GET = do_HEAD = do_POST = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
