"""Checks a camera's certificate, on the very connection that then carries its password."""

import base64
import re
import socket
import ssl
from functools import cached_property
from pathlib import Path

from zsl_runtime.core.errors import VideoError, cause_of
from zsl_runtime.media.items import Verify

_MOST_FILE_BYTES = 1 << 22
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----(.*?)-----END", re.DOTALL)
# It goes into a row, which is the same in every interface, so it spells the option for each.
_REMEDY = (
    "To trust it, give the camera `verify:` in cameras.yaml, with its certificate's file or false. "
    "With classify, --insecure (insecure=True in Python) checks no certificates"
)


class UntrustedError(VideoError):
    """The certificate did not pass, and nothing was sent."""


class Trust:
    def __init__(self, verify: Verify) -> None:
        self._verify = verify

    def connect(self, host: str, port: int, is_tls: bool, timeout: float) -> socket.socket:
        """Connects directly, since a proxy would see the password."""

        def dial() -> socket.socket:
            link = socket.create_connection((host, port), timeout)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or a request waits for an ACK
            return link

        if not is_tls:
            return dial()
        if self._verify is not True:
            # A camera's own certificate seldom has the right name or dates, and needs neither to be known.
            link = self._lenient.wrap_socket(dial(), server_hostname=host)
            if self._verify is False or link.getpeercert(binary_form=True) in self._certificates:
                return link
            link.close()
        try:
            return self._strict.wrap_socket(dial(), server_hostname=host)
        except ssl.SSLCertVerificationError as error:
            cause = error.verify_message.rstrip(".")
            raise UntrustedError(f"the certificate of {host} is not trusted ({cause}). {_REMEDY}") from None
        except ssl.SSLEOFError:
            raise
        except ssl.SSLError as error:
            raise UntrustedError(f"{host} offers no TLS that is safe ({error.reason}). {_REMEDY}") from None

    @cached_property
    def _certificates(self) -> tuple[bytes, ...]:
        return read_certificates(self._verify) if isinstance(self._verify, Path) else ()

    @cached_property
    def _strict(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=b"".join(self._certificates) or None)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # it refuses most home-made authorities
        return context

    @cached_property
    def _lenient(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        # Cameras outlive their ciphers.
        context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        return context


def read_certificates(path: Path) -> tuple[bytes, ...]:
    """Those in a PEM or DER file, as DER. Raises `VideoError` if there are none."""
    try:
        with open(path, "rb") as file:
            content = file.read(_MOST_FILE_BYTES)
        certificates = tuple(map(base64.b64decode, _PEM.findall(content))) or (content,)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=b"".join(certificates))
    except (ssl.SSLError, ValueError):
        raise VideoError(f"{path} holds no certificate in PEM or DER format.") from None
    except OSError as error:
        raise VideoError(f"cannot read {path}: {cause_of(error)}.") from None
    return certificates
