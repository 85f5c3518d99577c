"""The process that parses one file: bytes on standard input, JSON on standard output."""

import json
import resource
import sys
from contextlib import suppress
from dataclasses import asdict
from typing import cast

from ports_common.base.errors import Refusal
from ports_knowledge.parsing.attachments import read_attachment
from ports_knowledge.parsing.formats import parse
from ports_knowledge.parsing.parsed import MAX_PARSE_MEMORY_BYTES, MAX_PARSE_SECONDS, Format


def _outcome(format: Format, purpose: str) -> dict[str, object]:
    try:
        return asdict((read_attachment if purpose == "attachment" else parse)(sys.stdin.buffer.read(), format))
    except Refusal as refusal:
        return {"code": refusal.code, "detail": refusal.detail}
    except MemoryError:
        return {"code": "too_large", "detail": f"Reading the file takes over {MAX_PARSE_MEMORY_BYTES >> 20} MiB."}
    except RecursionError:
        return {"code": "invalid_request", "detail": "The file's structure is nested too deeply to read."}
    except Exception as error:  # given a damaged file, the parsers raise errors of every kind
        cause = str(error)[:200] or type(error).__name__
        return {"code": "invalid_request", "detail": f"The file is corrupt, or is not {format.upper()}: {cause}"}


if __name__ == "__main__":
    # The limit on processor time also ends a parser whose parent has died. macOS refuses the limit on memory.
    for kind, limit in (resource.RLIMIT_CPU, 2 * MAX_PARSE_SECONDS), (resource.RLIMIT_AS, MAX_PARSE_MEMORY_BYTES):
        with suppress(ValueError):
            resource.setrlimit(kind, (limit, limit))
    sys.stdout.write(json.dumps(_outcome(cast(Format, sys.argv[1]), sys.argv[2])))
