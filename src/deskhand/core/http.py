"""What every outbound HTTP request shares."""

import ipaddress
from urllib.parse import urlsplit

from deskhand.core.errors import SetupError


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


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
