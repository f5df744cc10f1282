"""Gives a TLS context a key. It is apart from `certificates`, whose library is slow to load."""

import ssl
import tempfile


def present(context: ssl.SSLContext, chain: bytes, key: bytes) -> None:
    """Has the context present this certificate, given in PEM. Raises ssl.SSLError."""
    with tempfile.NamedTemporaryFile() as file:  # the ssl module reads keys only from files
        file.write(chain + b"\n" + key)
        file.flush()
        context.load_cert_chain(file.name, password="")
