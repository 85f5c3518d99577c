"""Reads the bodies that may be either JSON or a file. A route calls these only after the key has been checked."""

from dataclasses import dataclass

from fastapi import Request
from starlette.datastructures import UploadFile

from ports_common.errors import Refusal
from ports_common.text import clean_text

MAX_FORM_FIELDS = 20
FORM_OVERHEAD_BYTES = 64 * 1024


@dataclass(frozen=True)
class Upload:
    data: bytes
    name: str
    media_type: str | None
    # The form's other fields, less the empty ones.
    fields: dict[str, str]


def media_type_of(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_upload(request: Request) -> Upload | None:
    """The `file` of a multipart form, or None when the body is not one."""
    if media_type_of(request) != "multipart/form-data":
        return None
    async with request.form(max_files=1, max_fields=MAX_FORM_FIELDS) as form:
        file = form.get("file")
        if not isinstance(file, UploadFile):
            raise Refusal("invalid_request", "file: send the file in a part named `file`, with a filename")
        fields = {name: value for name, value in form.items() if isinstance(value, str) and value}
        return Upload(await file.read(), clean_text(file.filename or ""), file.content_type, fields)
