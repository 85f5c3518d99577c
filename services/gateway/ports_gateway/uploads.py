"""Reads the bodies that may be either JSON or a file. A route calls these only after the key has been checked."""

from dataclasses import dataclass

from fastapi import Request
from starlette.datastructures import UploadFile

from ports_common.base.errors import Refusal
from ports_common.base.shapes import InputShape
from ports_common.base.text import clean_text
from ports_gateway.query_strings import repeated, unknown

MAX_FORM_FIELDS = 20
FORM_OVERHEAD_BYTES = 64 * 1024


@dataclass(frozen=True)
class Upload:
    data: bytes
    name: str
    media_type: str | None
    # The form's other fields.
    given: dict[str, str]

    @property
    def fields(self) -> dict[str, str]:
        """Less the empty ones, which a browser's form sends for what was not filled in."""
        return {name: value for name, value in self.given.items() if value}


def media_type_of(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_upload(request: Request, shape: type[InputShape] = InputShape) -> Upload | None:
    """The `file` of a multipart form, or None when the body is not one. `shape` has the form's other fields."""
    if media_type_of(request) != "multipart/form-data":
        return None
    async with request.form(max_files=1, max_fields=MAX_FORM_FIELDS) as form:
        file = form.get("file")
        if not isinstance(file, UploadFile):
            raise Refusal("invalid_request", "file: send the file in a part named `file`, with a filename")
        known = ["file", *(field.alias or name for name, field in shape.model_fields.items())]
        for name in form:
            if name not in known:
                raise unknown("field", name, known)
            if len(form.getlist(name)) > 1 or (form[name] and name in request.query_params):
                raise repeated(name)
        fields = {name: value for name, value in form.items() if isinstance(value, str)}
        return Upload(await file.read(), clean_text(file.filename or ""), file.content_type, fields)
