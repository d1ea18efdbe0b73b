"""A real S3 server on loopback: SeaweedFS."""

import json
import subprocess

import s3fs

from tests.helpers.ports import free_port
from tests.helpers.system import program, wait_until

BUCKET = "runs"


class S3Server:
    """An S3 server that can be killed and started again, with its data, on the same ports."""

    def __init__(self, folder):
        self._folder = folder
        self._ports = {
            f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        }
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }
        user = {"name": "tester", "credentials": [{"accessKey": "tester", "secretKey": "secret"}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        self.files = s3fs.S3FileSystem(
            key="tester",
            secret="secret",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            use_listings_cache=False,
            config_kwargs={"retries": {"max_attempts": 0}, "proxies": {}},
        )
        self.files.retries = 1
        self.start()

    def start(self):
        options = self._ports | {
            "dir": self._folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 100,
            "volume.minFreeSpace": "10MiB",
            "s3.config": self._folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        command = [program("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        wait_until(self._accepts_uploads, "the S3 server", timeout=120)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _accepts_uploads(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()[-2000:]
        try:
            if not self.files.exists(BUCKET):
                self.files.mkdir(BUCKET)
            self.files.pipe_file(f"{BUCKET}/probe", bytes(100_000))
        except Exception:
            return False
        return True
