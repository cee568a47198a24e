"""Opens an s3:// address, with time limits. Keys, region and endpoint come from AWS's usual places."""

import contextlib
import os
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from tracker.errors import InfraError, InputError, suggestion
from tracker.store.aws_profile import AwsProfile, read_profile

_OPTIONS = ("endpoint_override", "force_virtual_addressing", "region", "scheme")  # as pyarrow spells them
# CoreWeave and Alibaba refuse a bucket in the path.
_VIRTUAL_ONLY = (".cwobject.com", ".cwlota.com", ".aliyuncs.com")
_CONNECT_SECONDS, _SILENCE_SECONDS, _TRIES = 5, 20, 3


@cache
def open_bucket(location: str) -> tuple[Any, str, str]:
    """The file system, the store's path in it, and the endpoint if it is not Amazon's."""
    try:
        address = urlsplit(location)
    except ValueError:
        raise InputError("The store's address must look like s3://BUCKET/FOLDER.") from None
    if "@" in address.netloc:
        raise InputError(
            "The store's address is shown in logs, so it must not hold keys. "
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    bucket, options = address.netloc, dict(parse_qsl(address.query))
    if not bucket or ":" in bucket:
        raise InputError(f"{location} must look like s3://BUCKET/FOLDER. AWS_ENDPOINT_URL names a server.")
    for name in options.keys() - set(_OPTIONS):
        raise InputError(f"The store's address has an unknown option, '{name}'. {suggestion(name, _OPTIONS)}")
    profile = read_profile()
    endpoint = options.get("endpoint_override") or _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    endpoint = endpoint or profile.endpoint
    region = options.get("region") or _variable("AWS_REGION", "AWS_DEFAULT_REGION")
    if endpoint:
        # With another server, the bucket's region must not be looked up at Amazon.
        region = region or profile.region or "us-east-1"
        # By default an upload ends in a checksum trailer, which GCS and older MinIO refuse. There is no
        # argument for it, and the variables are read as the client is made.
        for name in ("AWS_REQUEST_CHECKSUM_CALCULATION", "AWS_RESPONSE_CHECKSUM_VALIDATION"):
            os.environ.setdefault(name, "when_required")
    try:
        filesystem = fs.S3FileSystem(
            region=region or _region_at_amazon(bucket, profile),
            endpoint_override=endpoint.rstrip("/") or None,
            force_virtual_addressing=names_bucket_in_host(endpoint, options, profile),
            scheme=options.get("scheme"),
            connect_timeout=_CONNECT_SECONDS,
            request_timeout=_SILENCE_SECONDS,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=_TRIES),
            allow_delayed_open=True,  # one PUT for a small file, and no upload left open by a killed writer
        )
    except (OSError, pa.ArrowException) as error:
        raise InfraError(f"Cannot open the store {location}: {error}") from None
    # A mistyped bucket would read as an empty store. Keys limited to one folder may be refused this check.
    with contextlib.suppress(OSError):
        if filesystem.get_file_info(bucket).type == fs.FileType.NotFound:
            raise InputError(f"The store's bucket, {bucket}, does not exist.")
    return filesystem, "/".join([bucket, *filter(None, unquote(address.path).split("/"))]), endpoint


def _region_at_amazon(bucket: str, profile: AwsProfile) -> str:
    """A profile's region need not be the bucket's, but China's and GovCloud's cannot be looked up."""
    if profile.region.startswith(("cn-", "us-gov-")):
        return profile.region
    return str(fs.resolve_s3_region(bucket))


def names_bucket_in_host(endpoint: str, options: Mapping[str, str], profile: AwsProfile) -> bool:
    asked = options.get("force_virtual_addressing", "").lower()
    if asked not in ("", "true", "false"):
        raise InputError(f"The store's force_virtual_addressing must be true or false, not '{asked}'.")
    if asked:
        return asked == "true"
    host = endpoint.rpartition("//")[2].partition("/")[0].partition(":")[0]
    return profile.addressing_style == "virtual" or f".{host}".endswith(_VIRTUAL_ONLY)


def _variable(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")
