"""A registry in memory, so that the commands that need one run without Docker."""

import hashlib
import json
import re
from urllib.parse import urlsplit

NAME = "team/jax"


class StandInRegistry:
    """One repository. Give it to `serving`."""

    def __init__(self, folder=None):
        self.blobs, self.tags = {}, {}
        if folder:
            self.tags = json.loads((folder / "tags.json").read_text())
            for file in (folder / "blobs").iterdir():
                self._store(file.read_bytes())

    def document(self, reference):
        return json.loads(self.blobs[self.tags.get(reference, reference)])

    def __call__(self, request):
        path = urlsplit(request.path).path.removeprefix(f"/v2/{NAME}/")
        if path == "/v2/":
            return 200, {}, b"{}"
        if path == "tags/list":
            return 200, {}, json.dumps({"tags": sorted(self.tags)}).encode()
        if request.method == "POST":
            return 202, {"Location": f"/v2/{NAME}/blobs/uploads/one"}, b""
        found = re.fullmatch("(manifests|blobs)/(.+)", path)
        if found and request.method == "PUT":
            digest = self._store(request.body)
            if found[1] == "manifests" and found[2] != digest:
                self.tags[found[2]] = digest
            return 201, {"Docker-Content-Digest": digest}, b""
        if found and (digest := self.tags.get(found[2], found[2])) in self.blobs:
            body = b"" if request.method == "HEAD" else self.blobs[digest]
            return 200, {"Docker-Content-Digest": digest}, body
        return 404, {}, b""

    def _store(self, content):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        self.blobs[digest] = content
        return digest
