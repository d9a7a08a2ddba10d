"""Requests to one registry, with its basic or token authentication."""

import json
import re
import threading
import time
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from urllib.parse import urlencode

import httpx

from jaxbake.errors import OutsideTrouble
from jaxbake.net.retry import PATIENT, TRANSIENT_STATUSES, retrying
from jaxbake.oci.references import Reference
from jaxbake.oci.registry.failures import failure_of
from jaxbake.oci.registry.logins import Login, find_login
from jaxbake.oci.registry.transport import Answer, Call, Refused, Transport, linked, same_origin
from jaxbake.redaction import remember

Scopes = tuple[str, ...]
_PARAMETER = re.compile(r'(\w+)\s*=\s*(?:"([^"]*)"|([^\s,]*))')
_DEFAULT_LIFETIME = 60


class RegistryClient:
    """Keeps the registry's challenge and tokens. Safe to use from several threads."""

    def __init__(self, reference: Reference, tell: Callable[[str], None]) -> None:
        self.registry, self.tell = reference.registry, tell
        self.transport = Transport(reference.api_host)
        self._scheme = ""  # "basic" or "bearer", once the registry has asked for one
        self._challenge: dict[str, str] = {}
        self._realm = self.transport.secure_url
        self._tokens: dict[Scopes, tuple[str, float]] = {}  # header, and when to renew it
        self._refusals: dict[Scopes, Refused] = {}
        self._broken_helper: OutsideTrouble | None = None
        self._renewing = threading.Lock()

    @cached_property
    def root(self) -> httpx.URL:
        """The API's address. Finding it makes the first contact, which carries no credentials."""
        # An address that has never answered is more likely mistyped than busy.
        answer, root = retrying(self._greet, PATIENT, self.tell, longest_silence=0)
        self._note_challenge(answer, root)
        return root

    def request(self, call: Call, scopes: Scopes, expected: Container[int]) -> Answer:
        return retrying(lambda: self.attempt(call, scopes, expected), PATIENT, self.tell)

    def attempt(self, call: Call, scopes: Scopes, expected: Container[int]) -> Answer:
        # An upload or a next page may lie on another host, which gets no credentials.
        header = self._authorization(scopes) if same_origin(call.url, self.root) else None
        answer = self.transport.send(_authorized(call, header))
        if self._note_challenge(answer, self.root):
            with self._renewing:
                if self._tokens.get(scopes, ("",))[0] == header:
                    del self._tokens[scopes]
            renewed = self._authorization(scopes)
            if renewed and (renewed != header or self._scheme == "bearer"):
                answer = self.transport.send(_authorized(replace(call, url=answer.url), renewed))
        if answer.status not in expected:
            raise self._failure(call, answer)
        return answer

    def _greet(self) -> tuple[Answer, httpx.URL]:
        call = Call("GET", self.transport.find_root())
        answer = self.transport.send(call)
        if answer.status in TRANSIENT_STATUSES:
            raise self._failure(call, answer)
        if answer.status == 404:
            raise Refused(
                f"{self.registry} is not a container registry: it has no /v2/.", "Check the name."
            )
        return answer, call.url

    def _note_challenge(self, answer: Answer, root: httpx.URL) -> bool:
        """Record how a 401 asks to log in, unless it came from another host, which gets none."""
        if answer.status != 401 or not same_origin(answer.url, root):
            return False
        offered = answer.headers.get("WWW-Authenticate", "")
        if bearer := re.search(r"(?i)(?:^|,)\s*bearer\s+(.*)", offered):
            found = reversed(_PARAMETER.findall(bearer[1]))  # a second challenge may follow
            self._challenge = {name.lower(): quoted or bare for name, quoted, bare in found}
            self._realm = linked(answer, self._challenge.get("realm"))
            self._scheme = "bearer"
        elif re.search(r"(?i)(^|,)\s*basic\b", offered):
            self._scheme = "basic"
        return bool(self._scheme)

    @cached_property
    def _login(self) -> Login | None:
        try:
            return find_login(self.registry)
        except OutsideTrouble as trouble:  # a broken helper matters only if a login is needed
            self._broken_helper = trouble
            return None

    def _has_login(self) -> bool:
        if self._login is None and self._broken_helper:
            raise self._broken_helper
        return self._login is not None

    def _authorization(self, scopes: Scopes) -> str | None:
        with self._renewing:
            if self._scheme != "bearer":
                return self._login.basic if self._scheme and self._login else None
            if scopes in self._refusals:  # a wrong password from every thread can lock an account
                raise self._refusals[scopes]
            if time.monotonic() >= self._tokens.get(scopes, ("", 0))[1]:
                try:
                    self._tokens[scopes] = self._new_token(scopes)
                except Refused as refusal:
                    self._refusals[scopes] = refusal
                    raise
            return self._tokens[scopes][0]

    def _new_token(self, scopes: Scopes) -> tuple[str, float]:
        asked_at, login = time.monotonic(), self._login
        wanted = list(dict.fromkeys([*scopes, *self._challenge.get("scope", "").split()]))
        service = {"service": name} if (name := self._challenge.get("service")) else {}
        if login and login.user is None:
            form = service | {"grant_type": "refresh_token", "refresh_token": login.secret}
            form |= {"client_id": "jaxbake", "scope": " ".join(wanted)}
            kind = {"Content-Type": "application/x-www-form-urlencoded"}
            call = Call("POST", self._realm, kind, urlencode(form).encode(), may_leave=False)
        else:
            url = self._realm.copy_merge_params({**service, "scope": wanted})
            call = _authorized(Call("GET", url), login.basic if login else None)
        answer = self.transport.send(call)
        if answer.status != 200:
            raise self._failure(call, answer, is_login=True)
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            grant = json.loads(answer.body)
            lifetime = float(grant.get("expires_in") or _DEFAULT_LIFETIME)
            if re.fullmatch(r"[!-~]+", token := grant.get("token") or grant["access_token"]):
                remember(token)
                return f"Bearer {token}", asked_at + 0.75 * lifetime
        raise Refused(
            f"The token service of {self.registry} sent no token.",
            "Check the proxy in front of the registry.",
        )

    def _failure(self, call: Call, answer: Answer, is_login: bool = False) -> OutsideTrouble:
        return failure_of(self.registry, call, answer, self._has_login, is_login)


def _authorized(call: Call, header: str | None) -> Call:
    return replace(call, headers={**call.headers, "Authorization": header}) if header else call
