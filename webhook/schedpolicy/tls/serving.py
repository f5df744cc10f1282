"""The certificate that a server presents, replaced without a restart."""

import base64
import logging
import socket
import ssl
from datetime import UTC, datetime

from schedpolicy.api.names import Json
from schedpolicy.tls import certificates
from schedpolicy.tls.keys import present

log = logging.getLogger(__name__)


def server_context(chain: bytes, key: bytes, client_ca_file: str | None = None) -> ssl.SSLContext:
    """Makes a server's context, or raises ssl.SSLError. A client certificate is optional, as probes have none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    present(context, chain, key)
    if client_ca_file:
        context.load_verify_locations(client_ca_file)
        context.verify_mode = ssl.CERT_OPTIONAL
    return context


def secret_data(secret: Json | None) -> dict[str, bytes]:
    return {name: base64.b64decode(value or "") for name, value in ((secret or {}).get("data") or {}).items()}


class ServingCertificate:
    """Follows a Secret, and stands in for an SSLContext. The last valid certificate stays while the Secret has none."""

    def __init__(self, client_ca_file: str | None = None) -> None:
        self.expires = 0.0  # a Unix time; 0 until there is a certificate
        self._client_ca_file = client_ca_file
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._seen: tuple[bytes, bytes] | None = None

    def wrap_socket(self, connection: socket.socket, **_: object) -> ssl.SSLSocket:
        """Wraps a connection, and leaves the handshake to the caller, who can put a time limit on it."""
        return self._context.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)

    def take(self, key: tuple[str, str], found: Json | None) -> None:
        """Loads the Secret's certificate if it is new. `found` is None once the Secret is gone."""
        if found is None:
            log.warning("the Secret is gone; its certificate stays in use", extra={"secret": key[1]})
            return
        data = secret_data(found)
        pair = data.get("tls.crt", b""), data.get("tls.key", b"")
        if pair == self._seen:
            return
        self._seen = pair
        try:
            expires = self._load(*pair)
        except (ValueError, OSError) as error:
            log.warning("the Secret has no usable certificate", extra={"secret": key[1], "error": str(error)})
        else:
            log.info("loaded the certificate", extra={"secret": key[1], "expires": expires})

    def _load(self, chain: bytes, key: bytes) -> datetime:
        """Presents this certificate from now on, and returns when it ends."""
        if not (found := certificates.read(chain)):
            raise ValueError("tls.crt is empty, or is not PEM")
        if (expires := found[0].not_valid_after_utc) < datetime.now(UTC):
            raise ValueError(f"tls.crt expired at {expires}")
        self._context, self.expires = server_context(chain, key, self._client_ca_file), expires.timestamp()
        return expires
