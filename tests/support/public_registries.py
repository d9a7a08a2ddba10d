"""Fronts that make a real registry behave as a public one is documented to. See docs/support.md."""

import json
import re
import threading
import time
from collections import defaultdict
from urllib.parse import urlsplit

from jaxbake.oci.manifest import digest_of
from support.registry_front import forward


def refusal(status, code, message, detail=None):
    errors = [{"code": code, "message": message, "detail": detail}]
    return status, {"Content-Type": "application/json"}, json.dumps({"errors": errors}).encode()


def manifest_named(request, *methods):
    return request.method in methods and "/manifests/" in request.path


class Front:
    """Give it to `serving`."""

    def __init__(self, registry):
        self.registry = registry

    def __call__(self, request):
        status, headers, body = self.answer(request) or forward(self.registry, request)
        return status, headers, b"" if request.method == "HEAD" else body

    def answer(self, request):
        return None


class Ghcr(Front):
    """Its referrers are a redirect to a website (artifacthub/hub#4785). An upload has a time limit.

    The line is played too: an upload is too slow if it shares it with another.
    """

    def __init__(self, registry, website, is_slow=False):
        super().__init__(registry)
        self.website, self.is_slow = website, is_slow
        self.under_way, self.ended, self.lock = [], 0, threading.Lock()

    def answer(self, request):
        if "/referrers/" in request.path:
            return 303, {"Location": f"http://{self.website}/-/v2/packages"}, b""
        if request.is_upload and self.is_slow:
            with self.lock:
                self.under_way.append(company := [])
                for each in self.under_way:
                    each += [request] * (len(self.under_way) > 1)
            time.sleep(0.2)
            with self.lock:
                self.under_way = [each for each in self.under_way if each is not company]
                self.ended += bool(company)
            if company:
                return refusal(404, "BLOB_UPLOAD_UNKNOWN", "blob upload unknown to registry")
        return None


class GitLab(Front):
    """A manifest may name only the types on its list (its supported-media-types.md)."""

    KNOWN = re.compile(r"application/vnd\.(oci\.(image|empty)\.|docker\.|cyclonedx\+json)")

    def answer(self, request):
        if manifest_named(request, "PUT"):
            for kind in re.findall(r'"(?:media|artifact)Type":\s*"([^"]+)', request.body.decode()):
                if not self.KNOWN.match(kind):
                    detail = f"unknown media type: {kind}"
                    return refusal(400, "MANIFEST_INVALID", "manifest invalid", detail)
        return None


class WithReferrers(Front):
    def __init__(self, registry):
        super().__init__(registry)
        self.referrers = defaultdict(dict)

    def answer(self, request):
        if "/referrers/" in request.path:
            listed = list(self.referrers[request.path.rpartition("/")[2]].values())
            return 200, {}, json.dumps({"schemaVersion": 2, "manifests": listed}).encode()
        if manifest_named(request, "PUT") and "subject" in (put := json.loads(request.body)):
            entry = {key: put.get(key) for key in ("mediaType", "artifactType", "annotations")}
            entry |= {"digest": digest_of(request.body), "size": len(request.body)}
            self.referrers[put["subject"]["digest"]][entry["digest"]] = entry
        return None


class Harbor(WithReferrers):
    """Its policies refuse GET and HEAD of a manifest (its src/server/middleware/).

    That on signatures holds for artifacts too; that on scans for images alone.
    """

    def __init__(self, registry, policy):
        super().__init__(registry)
        self.policy, self.allowed = policy, set()

    def answer(self, request):
        if manifest_named(request, "GET", "HEAD"):
            found = self.registry.get(request.path.removeprefix("/v2/"))
            is_held = found.status_code == 200 and digest_of(found.content) not in self.allowed
            if is_held and (self.policy == "signatures" or "subject" not in found.json()):
                return refusal(412, "PROJECTPOLICYVIOLATION", f"the policy on {self.policy}")
        answer = super().answer(request)
        if manifest_named(request, "PUT") and (subject := json.loads(request.body).get("subject")):
            status, headers, body = forward(self.registry, request)
            return status, headers | {"OCI-Subject": subject["digest"]}, body
        return answer


class DockerHub(Front):
    """Each GET of a manifest is a pull, and no HEAD (docker/docs, docker-hub/usage/pulls.md)."""

    LIMIT = "You have reached your pull rate limit."

    def __init__(self, registry, pulls_left=100):
        super().__init__(registry)
        self.pulls_left = pulls_left

    def answer(self, request):
        if manifest_named(request, "GET"):
            self.pulls_left -= 1
            return (429, {}, self.LIMIT.encode()) if self.pulls_left < 0 else None
        return None


class Quay(WithReferrers):
    """It keeps each listing for minutes, whatever is pushed (data/cache/cache_key.py).

    With `by_query` off it is worse than Quay, and knows no `n`.
    """

    def __init__(self, registry, by_query=True):
        super().__init__(registry)
        self.by_query, self.cache = by_query, {}

    def answer(self, request):
        if "/tags/list" not in request.path and "/referrers/" not in request.path:
            return super().answer(request)
        key = request.path if self.by_query else urlsplit(request.path).path
        if key not in self.cache:
            self.cache[key] = super().answer(request) or forward(self.registry, request)
        return self.cache[key]
