"""What the AWS sinks share: a client that is ready at set-up, and its failures."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from runspan._core import extras
from runspan._send.queue.items import Unavailable
from runspan._send.queue.ledger import SinkError

TRIES = 3


class AwsError(SinkError):
    """A failed call, with the service's code and reason for it."""

    def __init__(self, code: str, reason: str | None = None) -> None:
        super().__init__(f"{code}: {reason[:200]!a}" if reason else code)
        self.code = code


def session(region: str | None) -> Any:
    """A boto3 session. It raises `ValueError` if there is no region or no credentials."""
    found = extras.require("boto3", "aws").Session(region_name=region)
    if not found.region_name:
        raise ValueError("no AWS region: give region=, or set AWS_DEFAULT_REGION")
    if found.get_credentials() is None:
        raise ValueError("no AWS credentials: set AWS_PROFILE or AWS_ACCESS_KEY_ID, or use a role")
    return found


def address(service: str, region: str) -> str:
    """The service's URL, with the domain of the region's partition, such as `amazonaws.com.cn`."""
    loader = extras.require("botocore.loaders", "aws").create_loader()
    partitions = loader.load_data("partitions")["partitions"]
    own = next((p for p in partitions if re.match(p["regionRegex"], region)), partitions[0])
    return f"https://{service}.{region}.{own['outputs']['dnsSuffix']}"


def client(service: str, region: str | None, endpoint_url: str | None, timeout: float) -> Any:
    """A boto3 client, which retries after throttling, a 5xx status or a connection error."""
    config = extras.require("botocore.config", "aws").Config(
        connect_timeout=timeout,
        read_timeout=timeout,
        retries={"mode": "standard", "total_max_attempts": TRIES},
    )
    return session(region).client(service, endpoint_url=endpoint_url, config=config)


def call(method: Callable[..., Any], **parameters: Any) -> Any:
    """Calls a client's method. It raises `Unavailable` if a retry may help, or else `AwsError`."""
    from botocore import exceptions

    try:
        return method(**parameters)
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise Unavailable(type(error).__name__) from None
    except exceptions.BotoCoreError as error:
        raise AwsError(type(error).__name__) from None
    except exceptions.ClientError as error:
        said = error.response.get("Error", {})
        failure = AwsError(said.get("Code") or "ClientError", said.get("Message"))
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        is_passing = status == 429 or status >= 500 or "Throttl" in failure.code
        raise Unavailable(str(failure)) if is_passing else failure from None
