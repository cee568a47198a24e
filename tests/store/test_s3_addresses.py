"""Which server, region and style of address a store's requests go to."""

import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tracker.errors import InputError
from tracker.store.aws_profile import AwsProfile, read_profile
from tracker.store.s3 import names_bucket_in_host

UPLOAD = """
import sys
from tracker.store.s3 import open_bucket
files, folder, _ = open_bucket(sys.argv[1])
with files.open_output_stream(f"{folder}/file") as file:
    file.write(b"rows")
"""
# As `aws configure set` writes it. curl takes every name under localhost for this machine.
CONFIG = """\
[default]
region = elsewhere
[profile gpus]
region = US-EAST-04A
endpoint_url = http://localhost:{port}
s3 =
    addressing_style = virtual
"""


class Recorder(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        region = re.search(r"Credential=writer/\d+/([^/]+)/", self.headers["Authorization"])[1]
        self.server.uploads.append((self.headers["Host"].partition(":")[0], self.path, region))
        self.do_HEAD()


@pytest.mark.parametrize(
    ("query", "upload"),
    [
        ("", ("results.localhost", "/store/file", "US-EAST-04A")),
        ("?force_virtual_addressing=false&region=own", ("localhost", "/results/store/file", "own")),
    ],
)
def test_awss_file_gives_the_server_the_region_and_the_style(subject, query, upload):
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.uploads = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        inherited = {k: v for k, v in subject.env.items() if not re.match(r"AWS_|.*_proxy", k, re.IGNORECASE)}
        env = inherited | {
            "AWS_CONFIG_FILE": str(subject.write("config", CONFIG.format(port=server.server_port))),
            "AWS_PROFILE": "gpus",
            "AWS_ACCESS_KEY_ID": "writer",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        command = [sys.executable, "-c", UPLOAD, f"s3://results/store{query}"]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        server.shutdown()
    assert server.uploads == [upload], done.stderr


@pytest.mark.parametrize(
    ("endpoint", "is_virtual"),
    [
        ("https://cwobject.com", True),
        ("http://cwlota.com:80/", True),
        ("oss-cn-hangzhou.aliyuncs.com", True),
        ("https://notcwobject.com", False),
        ("http://minio:9000", False),
    ],
)
def test_servers_that_refuse_a_bucket_in_the_path_need_no_setting(endpoint, is_virtual):
    assert names_bucket_in_host(endpoint, {}, AwsProfile()) == is_virtual


def test_a_profile_is_read_as_aws_reads_it_and_a_bad_one_is_named(subject, monkeypatch):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(subject.root / "config"))
    monkeypatch.setenv("AWS_PROFILE", "default")
    assert read_profile() == AwsProfile()
    text = "[default]\r\nregion=a\r\nendpoint_url=all\r\nservices=own\r\n"
    text += "[services own]\r\ns3 =\r\n endpoint_url = s3"
    subject.write("config", f"\ufeff{text}")
    assert read_profile() == AwsProfile(region="a", endpoint="s3")
    subject.write("config", "aws_secret_access_key = s3cret")
    with pytest.raises(InputError, match="config is no AWS configuration file") as raised:
        read_profile()
    assert "s3cret" not in str(raised.value)
    with pytest.raises(InputError, match="true or false"):
        names_bucket_in_host("", {"force_virtual_addressing": "yes"}, AwsProfile())
