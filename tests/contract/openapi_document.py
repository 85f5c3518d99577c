"""The OpenAPI document of this source tree. `make openapi` runs this module, which writes it to `openapi.json`."""

from ports_gateway.app import create_app
from tests.contract.releases import OPENAPI, as_json


def current_document():
    return as_json(create_app().openapi())


if __name__ == "__main__":
    OPENAPI.write_text(current_document(), "utf-8")
