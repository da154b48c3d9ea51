"""Checks a camera's certificate, on the very connection that then carries its password."""

import base64
import re
import ssl
from pathlib import Path

from zsl_runtime.core.errors import ZslError, cause_of

# True trusts the system's authorities, False anyone, and a file the camera or authority that it names.
Verify = bool | Path

_MOST_FILE_BYTES = 1 << 22
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----(.*?)-----END", re.DOTALL)


def read_certificates(path: Path) -> tuple[bytes, ...]:
    """Those in a PEM or DER file, as DER. Raises `ZslError` if there are none."""
    try:
        with open(path, "rb") as file:
            content = file.read(_MOST_FILE_BYTES)
        certificates = tuple(map(base64.b64decode, _PEM.findall(content))) or (content,)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=b"".join(certificates))
    except (ssl.SSLError, ValueError):
        raise ZslError(f"{path} holds no certificate in PEM or DER format.") from None
    except OSError as error:
        raise ZslError(f"cannot read {path}: {cause_of(error)}.") from None
    return certificates
