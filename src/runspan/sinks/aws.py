"""What the AWS sinks share: a client that is ready at set-up, and calls that are retried."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from runspan import extras
from runspan.delivery.counts import SinkError
from runspan.randomness import random_bits

TRIES = 3
FIRST_BACKOFF_S = 0.2


class AwsError(SinkError):
    """A failed call, by the service's code for it."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


def session(region: str | None) -> Any:
    """Raises `ValueError` if there is no region or no credentials."""
    found = extras.require("boto3", "aws").Session(region_name=region)
    if not found.region_name:
        raise ValueError("no AWS region: give region=, or set AWS_DEFAULT_REGION")
    if found.get_credentials() is None:
        raise ValueError("no AWS credentials: set AWS_PROFILE or AWS_ACCESS_KEY_ID, or use a role")
    return found


def client(service: str, region: str | None, endpoint_url: str | None, timeout: float) -> Any:
    config = extras.require("botocore.config", "aws").Config(
        connect_timeout=timeout, read_timeout=timeout, retries={"total_max_attempts": 1}
    )
    return session(region).client(service, endpoint_url=endpoint_url, config=config)


def call(method: Callable[..., Any], timeout: float, **parameters: Any) -> Any:
    """Tries again after throttling, a 5xx or a connection error. Raises `AwsError`."""
    from botocore.exceptions import ClientError, ConnectionError, HTTPClientError

    deadline, tries = time.monotonic() + timeout, 0
    while True:
        tries += 1
        pause = FIRST_BACKOFF_S * 2 ** (tries - 1) * (0.5 + random_bits(10) / 1024)
        try:
            return method(**parameters)
        except (ConnectionError, HTTPClientError) as error:
            code, passing = type(error).__name__, True
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code") or "ClientError"
            reply = error.response.get("ResponseMetadata", {})
            status = reply.get("HTTPStatusCode", 0)
            passing = status == 429 or status >= 500 or "Throttl" in code
            if (asked := reply.get("HTTPHeaders", {}).get("retry-after", "")).isdecimal():
                pause = max(pause, int(asked))
        if not passing or tries == TRIES or time.monotonic() + pause > deadline:
            raise AwsError(code)
        time.sleep(pause)
