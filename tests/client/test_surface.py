"""The client's public names, and their agreement with the API."""

import inspect
import typing

import pytest

import ports_client
from ports_client.binding import listing, operation
from ports_client.shapes import Page, Reply
from ports_gateway.app import create_app

SHAPES = {name: each for name, each in vars(ports_client).items() if inspect.isclass(each) and issubclass(each, Reply)}
# Where the API names a shape otherwise. Of a shape that has a longer form, the client has that one.
API_NAMES = {
    "Budgets": "BudgetsInForce",
    "Delivery": "DeliveryWithBody",
    "EndUserToken": "Token",
    "GoldenSet": "GoldenSetWithCases",
    "Passage": "SearchResult",
    "Run": "RunWithSteps",
    "ToolCall": "ShownCall",
    "Webhook": "SavedWebhook",
}


@pytest.fixture(scope="module")
def schemas():
    return create_app().openapi()["components"]["schemas"]


def shapes_in(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, Reply):
        if not issubclass(annotation, Page):
            yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    else:
        inner = typing.get_args(annotation)
    for each in inner:
        yield from shapes_in(each)


def test_every_shape_that_a_method_returns_can_be_imported_from_the_package():
    methods = [each for _, each in inspect.getmembers(ports_client.Ports) if isinstance(each, operation | listing)]
    returned = {shape for method in methods for shape in shapes_in(method._describe.__annotations__["return"])}
    assert ports_client.Citation in returned
    assert {shape.__name__ for shape in returned} <= set(ports_client.__all__)


def test_each_shape_has_the_fields_that_the_api_gives_it(schemas):
    names = SHAPES.keys() - {"Frame", "StepFrame"}
    ours = {name: {field.alias for field in SHAPES[name].model_fields.values()} for name in names}
    assert ours == {name: set(schemas[API_NAMES.get(name, name)]["properties"]) for name in names}
