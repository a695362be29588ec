"""Who may call: API keys, and the Host and Origin checks that keep web pages away from a keyless service."""

import hashlib
from typing import Literal

from service.problems import ServiceError
from service.settings import Settings, is_loopback

Access = Literal["public", "read", "full"]
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def digest(key: bytes) -> str:
    """Keys are compared and stored by digest, so neither timing nor the catalogue gives one away."""
    return hashlib.sha256(key).hexdigest()


def needs_keys(settings: Settings) -> bool:
    return bool(settings.api_keys or settings.read_keys) or not is_loopback(settings.host)


def require(granted: Access, needed: Access) -> None:
    if granted == "full" or needed in ("public", granted):
        return
    if granted == "public":
        raise ServiceError("unauthorized", "Send a valid API key, as the header 'Authorization: Bearer <key>'.")
    raise ServiceError("forbidden", "This key may only read, and predict for rows that it sends. Use a full key.")


class Doorkeeper:
    def __init__(self, settings: Settings, generated_digest: str | None = None) -> None:
        self._keyless = not needs_keys(settings)
        self._keys: dict[str, Access] = {digest(k.get_secret_value().encode()): "read" for k in settings.read_keys}
        self._keys |= {digest(k.get_secret_value().encode()): "full" for k in settings.api_keys}
        if generated_digest:
            self._keys[generated_digest] = "full"
        self._hosts = {host.lower() for host in settings.allowed_hosts}
        self._checks_host = self._keyless or bool(self._hosts)
        self._origins = {origin.encode() for origin in settings.cors_origins}

    def admit(self, method: str, headers: dict[bytes, bytes]) -> Access:
        """What the caller may do. Raises if the request must not be served at all."""
        if self._checks_host and not self._is_own_host(headers.get(b"host", b"")):
            raise ServiceError("forbidden", "The Host header names another site. To allow it, set allowed_hosts.")
        if method not in SAFE_METHODS and self._is_cross_site(headers):
            raise ServiceError("forbidden", "Pages of other sites may not write. To allow one, set cors_origins.")
        if self._keyless:
            return "full"
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        return self._keys.get(digest(key.strip()), "public") if scheme.lower() == b"bearer" else "public"

    def _is_own_host(self, header: bytes) -> bool:
        host = header.decode("latin-1").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        return name == "127.0.0.1" or name in self._hosts or is_loopback(name)

    def _is_cross_site(self, headers: dict[bytes, bytes]) -> bool:
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
        if origin in self._origins:
            return False
        if site is not None:
            return site not in (b"same-origin", b"none")
        return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
