"""Reads the profile in AWS's configuration file, which pyarrow passes over for these settings."""

import configparser
import os
from dataclasses import dataclass
from pathlib import Path

from tracker.errors import InputError


@dataclass(frozen=True)
class AwsProfile:
    region: str = ""
    endpoint: str = ""
    addressing_style: str = ""  # `virtual`, `path` or `auto`


def read_profile() -> AwsProfile:
    path = Path(os.path.expanduser(os.environ.get("AWS_CONFIG_FILE") or "~/.aws/config"))  # noqa: PTH111 (Path's may raise)
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        # The error's own words quote the line, which may hold a key.
        raise InputError(f"{path} is no AWS configuration file ({type(error).__name__}).") from None
    name = os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE") or "default"
    titles = [f"profile {name}"]
    if name == "default":
        titles.insert(0, name)
    settings: dict[str, str] = {}
    for title in filter(parser.has_section, titles):
        settings.update(parser[title])
    of_service = _nested(parser.get(f"services {settings.get('services')}", "s3", fallback=""))
    return AwsProfile(
        region=settings.get("region", ""),
        endpoint=of_service.get("endpoint_url") or settings.get("endpoint_url", ""),
        addressing_style=_nested(settings.get("s3", "")).get("addressing_style", ""),
    )


def _nested(value: str) -> dict[str, str]:
    """The indented `name = value` lines under a setting."""
    settings = {}
    for line in value.splitlines():
        name, _, text = line.partition("=")
        settings[name.strip()] = text.strip()
    return settings
