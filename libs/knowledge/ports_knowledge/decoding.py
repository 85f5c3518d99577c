"""Text files are UTF-8."""

from ports_common.base.errors import Refusal


def decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refusal("invalid_request", f"The file is not UTF-8 text (line {line}). Save it as UTF-8.") from None
