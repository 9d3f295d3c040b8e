"""SeaweedFS on loopback: a real S3 server that checks signatures."""

import json
import os
import secrets
from pathlib import Path

from pyarrow import fs

from tests.cluster.processes import Process, free_port

WEED = Path(__file__).parents[2] / ".tools/seaweedfs/bin/weed"
BUCKET = "archive"


class Store:
    def __init__(self, folder):
        self.folder = folder
        self.keys = secrets.token_hex(10).upper(), secrets.token_hex(20)
        servers = ("master", "volume", "filer", "s3")
        self._ports = {
            f"{s}.{kind}": free_port() for s in servers for kind in ("port", "port.grpc")
        }
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": self.keys[0],
            "AWS_SECRET_ACCESS_KEY": self.keys[1],
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.files = fs.S3FileSystem(
            access_key=self.keys[0],
            secret_key=self.keys[1],
            endpoint_override=self.environment["AWS_ENDPOINT_URL"],
            region="us-east-1",
            allow_bucket_creation=True,
        )
        self._process = None

    def start(self):
        """Returns once it takes writes, and serves what it held before."""
        (self.folder / "data").mkdir(parents=True, exist_ok=True)
        credentials = [{"accessKey": self.keys[0], "secretKey": self.keys[1]}]
        user = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        options = (
            "server -dir=data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -filer -s3 "
            "-s3.config=s3.json -s3.port.iceberg=0 -master.volumeSizeLimitMB=1024 -volume.max=100 "
            "-volume.minFreeSpace=0 -master.electionTimeout=1s"
        )
        ports = [f"-{name}={port}" for name, port in self._ports.items()]
        environment = {"PATH": os.defpath, "HOME": self.folder}
        self._process = Process([WEED, *options.split(), *ports], self.folder / "log", environment)
        self._process.wait_until(self._works)

    def kill(self):
        if self._process:
            self._process.kill()

    def uri(self, path):
        return f"s3://{BUCKET}/{path}"

    def upload(self, folder, path):
        fs.copy_files(str(folder), f"{BUCKET}/{path}", destination_filesystem=self.files)

    def download(self, path, folder):
        for name in self.names(path):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(self.read(f"{path}/{name}"))
        return folder

    def names(self, path=""):
        """Every object under `path`, relative to it."""
        root = f"{BUCKET}/{path}".rstrip("/")
        found = self.files.get_file_info(
            fs.FileSelector(root, allow_not_found=True, recursive=True)
        )
        return [info.path.removeprefix(f"{root}/") for info in found if info.is_file]

    def read(self, path):
        with self.files.open_input_file(f"{BUCKET}/{path}") as file:
            return file.read()

    def _works(self):
        self.files.create_dir(BUCKET)
        probe = f"probes/{secrets.token_hex(4)}"
        with self.files.open_output_stream(f"{BUCKET}/{probe}") as file:
            file.write(os.urandom(4096))
        return all(self.read(f"probes/{name}") for name in self.names("probes"))
