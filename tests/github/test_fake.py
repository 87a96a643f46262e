"""The other tests lean on the fake's validation, so it must be able to fail."""

import pytest
from openapi_core.exceptions import OpenAPIError

from tests.github.fake.description import check_exchange

STATUS = ("POST", "/repos/{owner}/{repo}/statuses/{sha}", {"owner": "a", "repo": "b", "sha": "c"})


@pytest.mark.parametrize(
    ("query", "sent", "status"),
    [
        ({}, b'{"state": "green"}', 400),
        ({}, b'{"state": "success", "colour": "green"}', 400),
        ({"colour": "green"}, b'{"state": "success"}', 400),
        ({}, b'{"state": "success"}', 201),
    ],
)
def test_traffic_that_github_does_not_describe_is_refused(query, sent, status):
    check_exchange(*STATUS, {}, b'{"state": "success"}', 400, b"")
    with pytest.raises((OpenAPIError, AssertionError)):
        check_exchange(*STATUS, query, sent, status, b'{"state": "success"}')
