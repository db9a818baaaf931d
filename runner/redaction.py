"""Keeping passwords and tokens out of everything that is stored or shown."""

import re
from typing import Any

HIDDEN = "***"
_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\"#]+)")
_SECRET_NAME = r"password|passwd|pwd|secret|credential|(?<![a-z])(token|sig|signature|auth|api_?key|key)(?![a-z])"


def _hide_query(match: re.Match[str]) -> str:
    pairs = (pair.partition("=") for pair in match[2].split("&"))
    return match[1] + "&".join(
        f"{name}={HIDDEN}" if re.search(_SECRET_NAME, name, re.IGNORECASE) else name + sign + value
        for name, sign, value in pairs
    )


def redact(value: Any) -> Any:
    """The same value without the credentials of any URI in it."""
    if isinstance(value, str):
        return _QUERY.sub(_hide_query, _USER.sub(f"{HIDDEN}@", value))
    if isinstance(value, dict):
        return {key: redact(item) for key, item in value.items()}
    return [redact(item) for item in value] if isinstance(value, list) else value
