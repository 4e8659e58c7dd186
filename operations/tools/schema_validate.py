"""The schema_validate tool. Reads its arguments from standard input and prints JSON: the verdict,
or, with exit code 1, why there is none."""

import functools
import itertools
import json
import re
import sys
import unicodedata
from collections.abc import Iterator
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

# These libraries are in the image, and not where types are checked.
import jsonschema  # type: ignore[import-untyped]
from jsonschema import Draft7Validator, Draft202012Validator, ValidationError
from jsonschema.protocols import Validator  # type: ignore[import-untyped]
from referencing import Registry
from referencing.exceptions import Unresolvable

MAX_ERRORS = 100
MAX_TEXT = 500

# The members of a class, as JavaScript defines them.
CLASSES = {
    "d": "0-9",
    "w": "0-9A-Za-z_",
    "s": "\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
}
CATEGORIES = {
    "Letter": "L",
    "Lowercase_Letter": "Ll",
    "Uppercase_Letter": "Lu",
    "Mark": "M",
    "Number": "N",
    "Decimal_Number": "Nd",
    "digit": "Nd",
    "Punctuation": "P",
    "Symbol": "S",
    "Separator": "Z",
}
OUTSIDE_A_CLASS = {"$": r"\Z", "(?<": "(?P<", ".": "[^\n\r\u2028\u2029]", "[^]": "(?s:.)"}
TOKEN = re.compile(r"\\[pP]\{\w+\}|\\k<\w+>|\\.|\(\?<(?=\w)|\[\^]|.", re.DOTALL)


class CannotValidateError(Exception):
    """Says why, in words for the caller."""


@functools.cache
def category_members(name: str) -> str:
    wanted = CATEGORIES.get(name, name)
    ranges = []
    first = 0
    categories = map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))
    for category, run in itertools.groupby(categories):
        after = first + len(list(run))
        if category.startswith(wanted):
            ranges.append(f"\\U{first:08x}-\\U{after - 1:08x}")
        first = after
    if not ranges:
        raise re.error(f"{name} is not a general category, such as L or Nd")
    return "".join(ranges)


def translate(token: str, *, in_class: bool) -> str:
    if token.startswith("\\k<"):
        return f"(?P={token[3:-1]})"
    if token.startswith(("\\p{", "\\P{")):
        members = category_members(token[3:-1])
    elif token.startswith("\\") and token[1:].lower() in CLASSES:
        members = CLASSES[token[1].lower()]
    else:
        return token if in_class else OUTSIDE_A_CLASS.get(token, token)
    if token[1].islower():
        return members if in_class else f"[{members}]"
    return token if in_class else f"[^{members}]"


@functools.cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Schemas use JavaScript's patterns, where `$` does not match before a final line break."""
    parts = []
    in_class = False
    for token in TOKEN.findall(pattern):
        parts.append(translate(token, in_class=in_class))
        in_class = token != "]" if in_class else token == "["
    return re.compile("".join(parts), re.ASCII)


def multiple_of(
    validator: Validator, divisor: float, value: object, _: object
) -> Iterator[ValidationError]:
    """Divides as decimals, since in binary 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(divisor)):
        yield ValidationError(f"{value!r} is not a multiple of {divisor!r}")


def adapt_library() -> None:
    """Works in place, because a $ref leads back to the library's own classes."""
    patterns = SimpleNamespace(search=lambda pattern, text: compile_pattern(pattern).search(text))
    for module in ("_keywords", "_legacy_keywords", "_utils"):
        vars(sys.modules[f"jsonschema.{module}"])["re"] = patterns
    for dialect in (Draft7Validator, Draft202012Validator):
        dialect.VALIDATORS["multipleOf"] = multiple_of
    # 2020-12 allows this, and to ignore the keyword would pass data that its author meant to fail.
    Draft202012Validator.VALIDATORS["dependencies"] = Draft7Validator.VALIDATORS["dependencies"]


def shorten(text: str) -> str:
    """Keeps both ends: a message starts with the value, and ends with what is wrong."""
    half = MAX_TEXT // 2
    return text if len(text) <= MAX_TEXT else f"{text[:half]}...{text[-half:]}"


def describe(error: ValidationError) -> dict[str, str]:
    names = (str(name).replace("~", "~0").replace("/", "~1") for name in error.absolute_path)
    return {"path": shorten("".join(f"/{n}" for n in names)), "message": shorten(error.message)}


def dialects_for(schema: object, draft: str | None) -> list[type[Validator]]:
    named = schema.get("$schema") if isinstance(schema, dict) else None
    if isinstance(named, str) and "json-schema.org/schema" not in named:
        for uri in (named, named.replace("https:", "http:"), named.replace("http:", "https:")):
            if dialect := jsonschema.validators.validator_for({"$schema": uri}, default=None):
                return [dialect]
        raise CannotValidateError(f"$schema must name 2020-12 or draft 7, not {named!r}.")
    if draft is None:
        return [Draft202012Validator, Draft7Validator]
    return [Draft7Validator if draft == "7" else Draft202012Validator]


def choose_dialect(schema: object, draft: str | None) -> type[Validator]:
    faults = []
    for dialect in dialects_for(schema, draft):
        fault = jsonschema.exceptions.best_match(dialect(dialect.META_SCHEMA).iter_errors(schema))
        if fault is None:
            return dialect
        faults.append(describe(fault))
    raise CannotValidateError("The schema is not valid at '{path}': {message}".format(**faults[0]))


def validate(arguments: dict[str, Any]) -> dict[str, Any]:
    schema = arguments["schema"]
    # Without a registry of its own, the library fetches any $ref that it does not know.
    validator = choose_dialect(schema, arguments.get("draft"))(schema, registry=Registry())
    errors = list(itertools.islice(validator.iter_errors(arguments["data"]), MAX_ERRORS + 1))
    verdict = {"valid": not errors, "errors": [describe(error) for error in errors[:MAX_ERRORS]]}
    return verdict | {"truncated": True} if len(errors) > MAX_ERRORS else verdict


def main() -> int:
    sys.set_int_max_str_digits(0)
    sys.setrecursionlimit(2500)
    adapt_library()
    try:
        print(json.dumps(validate(json.load(sys.stdin.buffer))))
    except Unresolvable as error:
        reason = (
            f"$ref {error.ref!r} is not in the schema, and nothing is fetched. Put it in $defs."
        )
    except RecursionError:
        reason = "The schema refers to itself without end."
    except re.error as error:
        reason = f"The schema has a pattern that cannot be used: {error.msg}."
    except CannotValidateError as error:
        reason = str(error)
    else:
        return 0
    print(json.dumps(shorten(reason)))
    return 1


sys.exit(main())
