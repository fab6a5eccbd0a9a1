"""A role is often given one folder of a bucket, and nothing above it."""

import hashlib
import hmac
import json
import re
import urllib.request
from datetime import UTC, datetime
from urllib.parse import urlencode, urlsplit

import pytest

from longtail.errors import InputError
from longtail.lake import location
from longtail.lake.location import Location
from longtail.readers.files import find_files
from tests.conformance.conftest import KINDS
from tests.pipeline.shop import ratings, write_csv

pytestmark = pytest.mark.parametrize("server", {"s3"} & set(KINDS), indirect=True)


def temporary_keys(environment, statements):
    """Ask the test's own server for keys that this policy limits. The request has AWS's signature 4."""
    policy = json.dumps({"Version": "2012-10-17", "Statement": statements})
    body = urlencode({"Action": "AssumeRole", "Version": "2011-06-15", "Policy": policy}).encode()
    url, now = environment["AWS_ENDPOINT_URL"], f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    scope, signed = [now[:8], "us-east-1", "sts", "aws4_request"], "host;x-amz-date"
    lines = ["POST", "/", "", f"host:{urlsplit(url).netloc}", f"x-amz-date:{now}", "", signed]
    digest = hashlib.sha256("\n".join([*lines, hashlib.sha256(body).hexdigest()]).encode()).hexdigest()
    key = f"AWS4{environment['AWS_SECRET_ACCESS_KEY']}".encode()
    for part in [*scope, "\n".join(["AWS4-HMAC-SHA256", now, "/".join(scope), digest])]:
        key = hmac.digest(key, part.encode(), "sha256")
    credential = "/".join([environment["AWS_ACCESS_KEY_ID"], *scope])
    proof = f"AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={signed}, Signature={key.hex()}"
    request = urllib.request.Request(url, body, {"x-amz-date": now, "Authorization": proof})
    with urllib.request.urlopen(request, timeout=30) as answer:
        return dict(re.findall(r"<(AccessKeyId|SecretAccessKey|SessionToken)>(.*?)<", answer.read().decode()))


@pytest.fixture
def limit_to(server, monkeypatch):
    def limit(objects, listed):
        bucket = f"arn:aws:s3:::{server.url.removeprefix('s3://')}"
        actions = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
        prefixes = {"StringLike": {"s3:prefix": listed}}
        statements = [
            {"Effect": "Allow", "Action": actions, "Resource": [f"{bucket}/{name}" for name in objects]},
            {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": [bucket], "Condition": prefixes},
        ]
        for name, value in temporary_keys(server.environment, statements).items():
            monkeypatch.setenv("AWS" + re.sub("([A-Z])", r"_\1", name).upper(), value)
        location._connect.cache_clear()

    yield limit
    location._connect.cache_clear()


def test_nights_need_no_right_beyond_the_folders_of_the_lake_and_the_ratings(server, shop, limit_to):
    bucket = Location.parse(server.url)
    for day in (1, 2):
        write_csv(f"daily/2024-01-0{day}.csv", ratings(day=day))
    Location.parse("daily").copy_to(bucket / "shop" / "daily")
    limit_to(["lake/*", "shop/daily/*"], ["lake/*", "shop/daily/*"])
    for day in ("2024-01-01", "2024-01-02"):
        flags = f"--date {day} --set train.models=popular --set serve.model=popular"
        shop(f"run {bucket}/shop/daily {flags}", out=f"{bucket}/lake")
        assert (bucket / "lake" / "current.json").read_json()["run"] == day


def test_a_file_that_may_not_be_read_is_not_taken_for_missing(server, limit_to):
    file = Location.parse(server.url) / "private" / "ratings.csv"
    file.write_bytes(b"user,item\n")
    limit_to(["lake/*"], ["*"])
    with pytest.raises(InputError, match=r"cannot be read.*ACCESS_DENIED"):
        find_files(str(file))
