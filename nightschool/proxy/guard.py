"""Who may use the proxy: it spends the user's key, and its traces teach the memory."""

import hmac
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from nightschool.proxy.wire import Refused

TOKEN_VARIABLE = "NIGHTSCHOOL_PROXY_TOKEN"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def admit(headers: Mapping[str, str], token: str | None) -> None:
    if token:
        scheme, _, given = headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(_bytes(given.strip()), _bytes(token)):
            raise Refused(401, f"Use the value of the proxy's {TOKEN_VARIABLE} as the API key.")
    # A web page can post to loopback, directly or under a name of its own that resolves there.
    elif "Origin" in headers:
        raise Refused(403, f"Requests from web pages are refused unless {TOKEN_VARIABLE} is set.")
    elif not is_loopback(_hostname(headers.get("Host", ""))):
        raise Refused(403, f"Address the proxy as 127.0.0.1 or localhost, or set {TOKEN_VARIABLE}.")


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
