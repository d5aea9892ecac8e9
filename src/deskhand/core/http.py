"""What every outbound HTTP request shares."""

import functools
import ipaddress
import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from deskhand.core.errors import SetupError

if TYPE_CHECKING:
    import ssl

AUTHORITY_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def checked_url(url: str, setting: str) -> str:
    """Return the address without a trailing slash, or say what is wrong with it."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise SetupError(f"{setting} must be an address such as http://localhost:8000/v1.")
    return url.strip().rstrip("/")


def shown_url(url: str) -> str:
    """The address without the parts where credentials go."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for this address. Loopback never goes through one."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if _is_loopback(host):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def ssl_context() -> "ssl.SSLContext":
    """Trusts the system's authorities and those that the environment names. Shared: don't alter."""
    return _context(named_authorities())


def named_authorities() -> tuple[tuple[str, str], ...]:
    """Each variable that names a file or folder of certificates, with its value."""
    return tuple((name, os.environ[name]) for name in AUTHORITY_VARIABLES if os.environ.get(name))


@functools.lru_cache(maxsize=4)
def _context(named: tuple[tuple[str, str], ...]) -> "ssl.SSLContext":
    import ssl

    if not named:
        import truststore  # on macOS, OpenSSL alone doesn't see the system's authorities

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = ssl.create_default_context()
    for path, variable in {path: variable for variable, path in reversed(named)}.items():
        try:
            if variable == "SSL_CERT_DIR" or Path(path).is_dir():
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
        except OSError as error:
            cause = "it holds none" if isinstance(error, ssl.SSLError) else error.strerror
            raise SetupError(
                f"Can't read certificates from {variable}={path!r} ({cause}). "
                "Name a PEM file, or unset it."
            ) from None
    return context


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
