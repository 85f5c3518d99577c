import pytest


@pytest.fixture(autouse=True)
def no_request_is_malformed(model):
    before = len(model.rejections)
    yield
    assert model.rejections[before:] == []
