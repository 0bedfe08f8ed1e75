"""Keeping passwords, keys and tokens out of what we store, draw and say."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

HIDDEN = "(hidden)"

_URI = re.compile(r"://[^\s'\"]+")
# `user:password@`, where the password may have a slash in it; but not `host:8020/a@b`.
_LOGIN = re.compile(r"^://[^/@:?]*:(?!\d{2,5}/)([^?]*?)@(?![^/?]*@)")
# On the web, a name with no password is a token. In Azure's own schemes it is a container.
_TOKEN_LOGIN = re.compile(r"\b((?:http|ws)s?://)[^\s/@:?'\"]+@")
_WORDS = (
    r"pass(?:word|wd|phrase|code)?|pwd?|secret|token|creds?|credentials?|auth(?:orization)?|bearer"
    r"|cookies?|jwt|otp|psk|pin(?!_)|licen[cs]e|(?:login|session)(?:_id)?$"
)
# The name of an argument or of a URI's option. `obs_key` is taken for a secret too, to be safe.
_SECRET_NAME = re.compile(
    rf"password|passwd|secret|(?<![a-z])(?:{_WORDS}|sig|signature)(?![a-z])|(?:key|token)(?![a-z])"
)
# Within a connection string or a command line: `Pwd=…;`, `--api-key=…`, `Bearer …`.
_SECRET_PAIR = re.compile(
    r"((?:password|passwd|pwd|secret|token|(?:api|access|account|secret)[_-]?key)=|\bBearer )"
    r"('[^']*'|[^\s;&'\"]+)",
    re.IGNORECASE,
)

# Keys are drawn at random, and so change between letters and digits or cases as no name does.
_SWITCH = re.compile(r"(?<=[a-z])[A-Z\d]|(?<=[A-Z])\d|(?<=\d)[A-Za-z]")
_LEAST_SWITCHES, _LEAST_RANDOM_LENGTH = 4, 10

# The secrets that this process has been given. Someone else's error may quote one.
_given: set[str] = set()


def without_credentials(text: str) -> str:
    """`text` with no password, key or token in any URI that it holds. The URIs still parse."""

    def cleaned(uri: re.Match[str]) -> str:
        place, mark, query = _LOGIN.sub("://", uri[0]).partition("?")
        options = "&".join(o for o in query.split("&") if not is_secret(o.partition("=")[0]))
        return place + (mark + options if options or not query else "")

    return _URI.sub(cleaned, text)


def is_secret(name: object) -> bool:
    """Whether an argument's name says that its value is one."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name)).lower()
    return _SECRET_NAME.search(words) is not None


def redacted(message: str) -> str:
    """A message without any secret that we know of, or can tell by its looks."""
    message = _hide_within(message)
    for secret in sorted(_given, key=len, reverse=True):
        message = message.replace(secret, HIDDEN)
    return message


def without_secrets(settings: Any, *, in_args: bool = False) -> Any:
    """Plain settings as they may be stored. What is `in_args` goes to the user's own code."""
    if isinstance(settings, Mapping):
        return {
            key: HIDDEN
            if _holds_secret(key, value)
            else without_secrets(value, in_args=in_args or key == "args")
            for key, value in settings.items()
        }
    if isinstance(settings, list | tuple):
        return [without_secrets(item, in_args=in_args) for item in settings]
    if not isinstance(settings, str):
        return settings
    return HIDDEN if in_args and _looks_random(settings) else _hide_within(settings)


def remember_secrets(value: Any, name: object = "", *, in_args: bool = False) -> None:
    """Note the secrets among a user's settings, so that no message repeats them."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            remember_secrets(
                item, name if is_secret(name) else key, in_args=in_args or key == "args"
            )
    elif isinstance(value, list | tuple):
        for item in value:
            remember_secrets(item, name, in_args=in_args)
    elif isinstance(value, str | int):
        text = str(value)
        logins = (_LOGIN.match(uri) for uri in _URI.findall(text))
        found = [login[1] for login in logins if login]
        found += [secret.strip("'") for _, secret in _SECRET_PAIR.findall(text)]
        # Hiding a short or common word, such as the value of `obs_key`, would garble messages.
        named = is_secret(name) and not (str(name).lower().endswith("key") and _is_word(text))
        if named or (in_args and _looks_random(text)):
            found.append(text)
        spellings = (form for s in found for form in (s, unquote(s), repr(s)[1:-1]))
        _given.update(form for form in spellings if len(form) >= 6)


def _holds_secret(name: object, value: Any) -> bool:
    return is_secret(name) and not isinstance(value, bool | None)


def _hide_within(text: str) -> str:
    text = _SECRET_PAIR.sub(rf"\1{HIDDEN}", without_credentials(text))
    return _TOKEN_LOGIN.sub(r"\1", text)


def _looks_random(text: str) -> bool:
    """Whether it has a stretch like a key's, and is neither a file nor a URI with its own rules."""
    stretches = (s for s in re.findall(r"[\w+=-]+", text) if len(s) >= _LEAST_RANDOM_LENGTH)
    is_mixed = any(
        len(_SWITCH.findall(s)) >= max(_LEAST_SWITCHES, len(s) / 8) and re.search(r"\d", s)
        for s in stretches
    )
    # `Path.exists` raises at a name as long as a token is.
    return is_mixed and "://" not in text and not os.path.exists(text)  # noqa: PTH110


def _is_word(text: str) -> bool:
    return re.fullmatch(r"[a-z]{1,12}(_[a-z]{1,12})*", text) is not None
