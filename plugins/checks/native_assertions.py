"""What a failed assertion of GoogleTest, Catch2 or doctest was about. Its text has the expression, then the values."""

import re

_STATUS = re.compile(
    r"Success|SUCCESS|\b(k?Ok|OK|ok\(\)|is_ok|isOk|k?NoError|no_error|NO_ERROR|nullptr|NULL|nullopt|has_value)\b|_OK\b"
    r"|\b[14]-byte object <|^Death test: (?!.*failed to die)"
)
_COMPUTED_VALUE = re.compile(r"\d\.\d|\de[-+]\d|\bnan\b|\{ |difference between|Approx")
_ZERO = r"(0|-1)"
_MAY_BE_A_STATUS = [
    r"\b(true|false)\b|_FALSE\(|^Failed$|^FAIL: |^!?-?\d+$",  # a truth value
    r"\{\?\}|-byte object <",  # a value that the framework cannot print
    rf"[=!>]= ?{_ZERO} ?\)|, ?{_ZERO} ?\)|\( ?{_ZERO} ?(,|[=!<]=)|^  {_ZERO}$|equal to {_ZERO}$|= \({_ZERO}\)",
    r"Which is: -1$|^-1\b",
    r"\b(status|err(or)?(_code)?|ec|rc|ret)\b",
    r"(^  |[=,(] ?)(k[A-Z]\w*|[A-Z][A-Z_]{2,}|(\w+::)+\w+) ?($|[),=])",  # a named constant
]


def is_on_a_status(message: str) -> bool:
    return bool(_STATUS.search(message))


def may_be_on_a_status(message: str) -> bool:
    is_a_candidate = any(re.search(pattern, message, re.MULTILINE) for pattern in _MAY_BE_A_STATUS)
    return is_a_candidate and not _COMPUTED_VALUE.search(message)
