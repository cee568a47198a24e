"""A real S3 server on loopback: SeaweedFS, whose `weed` must be on the path."""

import contextlib
import json
import secrets
import subprocess

from pyarrow import fs

from tests.cluster.local_cluster import wait_for
from tests.ports import free_port

BUCKET = "results"


class S3Server(contextlib.AbstractContextManager):
    def __init__(self, folder):
        self._folder = folder
        parts = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        self._ports = {part: free_port() for part in parts}
        self._secret = secrets.token_hex(16)
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "writer",
            "AWS_SECRET_ACCESS_KEY": self._secret,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        identities = [
            {
                "name": name,
                "credentials": [{"accessKey": name, "secretKey": self._secret}],
                "actions": actions,
            }
            for name, actions in (
                ("writer", ["Admin", "Read", "List", "Write"]),
                ("reader", ["Read", "List"]),
            )
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        self.start()

    def start(self):
        command = ["weed", "server", "-s3", "-dir=.", "-s3.config=s3.json", "-master.peers=none"]
        # By default it listens on the routable address, and opens an Iceberg port too.
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false"]
        command += ["-master.volumeSizeLimitMB=64", "-volume.max=50", "-volume.minFreeSpace=10MiB"]
        command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        command += [f"-{part}={port}" for part, port in self._ports.items()]
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        try:
            wait_for(self._takes_writes, "SeaweedFS")
        except BaseException:
            self.stop()
            raise

    def _takes_writes(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()[-3000:]
        client = fs.S3FileSystem(
            access_key="writer",
            secret_key=self._secret,
            region="us-east-1",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )
        with contextlib.suppress(OSError):
            client.create_dir(BUCKET)
            with client.open_output_stream(f"{BUCKET}/ready") as file:
                file.write(b"ready")
            return True
        return False

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __exit__(self, *_):
        self.stop()
