"""Keeping passwords and tokens out of everything that is stored or shown.

A secret can stand in three places: a URI's login, a URI's parameters, and a connection string such as
`Server=host;PWD=secret`. People type a password as it is, with its `/`, `@`, `?`, `#`, `://` or spaces, so no URL
parser can find it.
"""

import re
from collections.abc import Callable
from typing import Any, TypeAlias
from urllib.parse import unquote

HIDDEN = "***"
_Replace: TypeAlias = Callable[[str], str]

_SCHEME = re.compile(r"(?<![\w+])(?P<name>[\w+]+)://")
_PATH_SCHEMES = ("sqlite", "file")  # what follows these is a path, whatever signs it holds
_TOKEN_LOGIN = re.compile(r"[^/\s]*@")
_LOGIN = re.compile(r"(?P<user>[^\s:/\[]*):(?P<password>[^@]*)@")
_MORE_PASSWORD = re.compile(r"(?:(?![?&]\w+=)[^@])*@")  # up to a further @, unless a query begins first
_PORT = re.compile(r"\d{1,5}([/?#]|\W*\s)|\s")

_PARAMETER_NAME = r"(?<=[?&#])(?P<name>[^\s?&#=]+)="
# A value ends at the next &, or at the quote that closes the URI.
_PARAMETER = re.compile(_PARAMETER_NAME + r"(?P<value>[^&]*?)(?=&|['\"][,.:;)]*$|$)")

_CONNECTION_STRING = re.compile(r";(\w[\w ]*| \w+|( [A-Z]\w*)+)=")  # as in `;user id=`, `; UID=` and `; User ID=`
# ODBC puts a value in braces if it holds a semicolon, and doubles a closing brace inside it.
_SETTING_VALUE = re.compile(r"\{(?:[^}]|\}\})*\}|[^;]*?(?=;|['\"][,.:)]*(?:\s|$)|$)")
_SETTING_NAME = re.compile(r"(?<![\w.-])(?P<name>[\w.-]+) ?=")

# It is searched in a name that has been split into lower-case words.
_SECRET_NAME = re.compile(
    r"password|passwd|passphrase|pwd|secret|credential|authorization|(token|signature)\b"
    r"|\b(pass|sig|auth|jwt|(api|access|account|private)?key)\b"
)


def _is_secret_name(name: str) -> bool:
    """Whether it is a name such as `PWD`, `api_key` or `accessToken`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+", " ", unquote(name))
    return bool(_SECRET_NAME.search(words.lower()))


def _holds_a_secret(value: str) -> bool:
    """Whether a parameter's value is itself a connection string or a URI with a secret, as `odbc_connect` is."""
    decoded = unquote(value)
    has_login = re.search(r"://[^\s/:]*:[^@]*@", decoded)
    return bool(has_login) or any(map(_is_secret_name, _SETTING_NAME.findall(decoded)))


def _is_value(text_before: str) -> bool:
    """Whether a URI stands alone or after `key=`. Such a one may hold spaces, while in a sentence a space ends it."""
    return text_before.rstrip("'\"")[-1:] in ("", "=")


def _is_port(scheme: str, login: re.Match[str], is_value: bool) -> bool:
    """`example.org:5000/a@b` is a host and a path, but `ada:5000/a@example.org` is a login and a host."""
    before_colon = login["user"]
    after_colon = login["password"]
    if not _PORT.match(after_colon):
        return False
    if " " in after_colon and not is_value:
        return True
    after_at = login.string.rpartition("@")[2]
    if not scheme.endswith(("http", "https")) or re.match(r"[\w.-]+:\d|localhost", after_at):
        return False
    return "." in before_colon or before_colon == "localhost" or not re.match(r"[\w-]+\.", after_at)


def _login_length(scheme: str, rest: str, is_value: bool) -> int:
    """The length of the `user:password@` or `token@` that `rest` begins with, or 0."""
    login = _LOGIN.match(rest)
    if not login or _is_port(scheme, login, is_value):
        token = _TOKEN_LOGIN.match(rest)
        return token.end() if token else 0
    end = login.end()
    while more := _MORE_PASSWORD.match(rest, end):
        if " " in more[0] and not is_value:
            break
        end = more.end()
    return end


def _replace_logins(line: str, replace: _Replace) -> str:
    done, rest = "", line
    while scheme := _SCHEME.search(rest):
        is_value = _is_value(done + rest[: scheme.start()])
        done += rest[: scheme.end()]
        rest = rest[scheme.end() :]
        length = 0 if scheme["name"] in _PATH_SCHEMES else _login_length(scheme["name"], rest, is_value)
        if length:
            done += replace(rest[: length - 1]) + "@"
            rest = rest[length:]
    return done + rest


def _replace_parameters(line: str, replace: _Replace) -> str:
    def replace_if_secret(parameter: re.Match[str]) -> str:
        if _is_secret_name(parameter["name"]) or _holds_a_secret(parameter["value"]):
            return f"{parameter['name']}={replace(parameter['value'])}"
        return parameter[0]

    done, rest = "", line
    while scheme := _SCHEME.search(rest):
        is_value = _is_value(done + rest[: scheme.start()])
        done += rest[: scheme.end()]
        rest = rest[scheme.end() :]
        if scheme["name"] not in _PATH_SCHEMES:
            address = rest if is_value else rest.partition(" ")[0]
            done += _PARAMETER.sub(replace_if_secret, address)
            rest = rest[len(address) :]
    return done + rest


def _hide_settings(line: str) -> str:
    """Hide the secrets of a connection string, which is known by a `;` that a further `name=` follows."""
    if not _CONNECTION_STRING.search(line):
        return line
    done, rest = "", line
    while setting := _SETTING_NAME.search(rest):
        before = done + rest[: setting.start()]
        done += rest[: setting.end()]
        rest = rest[setting.end() :]
        value = _SETTING_VALUE.match(rest)
        if not value or not _is_secret_name(setting["name"]) or value[0].startswith(HIDDEN):
            continue
        has_neighbour = before.endswith(";") or _CONNECTION_STRING.match(rest, value.end())
        if has_neighbour or re.search(r"=[^\s;]*; $", before):
            done += HIDDEN
            rest = rest[value.end() :]
    return done + rest


def _replace_in_uris(line: str, replace: _Replace) -> str:
    return _replace_parameters(_replace_logins(line, replace), replace)


def _redact_text(text: str) -> str:
    if "://" not in text and ";" not in text:
        return text
    lines = (_hide_settings(_replace_in_uris(line, lambda secret: HIDDEN)) for line in text.split("\n"))
    return "\n".join(lines)


def redact(value: Any) -> Any:
    """The same text, list or dict without the credentials of any URI or connection string in it."""
    if isinstance(value, str):
        return _redact_text(value)
    if isinstance(value, dict):
        return {key: redact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redact(item) for item in value]
    return value


def is_redacted(text: str) -> bool:
    """Whether `redact` has taken a secret out of this value."""
    return HIDDEN in text and ("://" in text or bool(_CONNECTION_STRING.search(text)))


def escape_secrets(uri: str) -> str:
    """Unescaped, a piece of the password would be taken for the host, looked up, and quoted in the error."""

    def escape(secret: str) -> str:
        return re.sub(r"[/@?#\[\]\\ ]", lambda sign: f"%{ord(sign[0]):02X}", secret)

    return _replace_in_uris(uri, escape)


def without_hidden(uri: str) -> str:
    """A redacted URI as one to connect to: the library may find the credentials in its own variables or files."""
    without_login = uri.replace(f"://{HIDDEN}@", "://")
    hidden_parameter = _PARAMETER_NAME + re.escape(HIDDEN) + "(&|$)"
    return re.sub(hidden_parameter, "", without_login).rstrip("?&")
