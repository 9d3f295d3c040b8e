#!/usr/bin/env bash
# Write build/environment.tar.gz for `spark-submit --archives`: conceptdet, its locked dependencies
# and a Python of their own, so that executors need nothing installed. Run by `make pack`.
set -euo pipefail
cd "$(dirname "$0")/.."
environment=$PWD/build/environment

# A virtual environment links to this machine's Python; conda-forge's runs from any folder.
# Spark wants the driver's minor version on the executors.
version=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_python_version())')
rm -rf "$environment"
.tools/uv/bin/python deploy/conda_forge.py "$environment" "python=$version"

# Spark puts its own pyspark on every worker's path.
UV_PROJECT_ENVIRONMENT=$environment .tools/uv/bin/uv sync --quiet --locked --inexact --no-dev \
    --python "$environment/bin/python" --no-editable --reinstall-package conceptdet \
    --no-install-package pyspark --no-install-package py4j "$@"

cat >"$environment/lib/python$version/sitecustomize.py" <<'PYTHON'
import os
import sys

# OpenSSL looks for certificates where this Python was installed, not where it was unpacked.
os.environ.setdefault("SSL_CERT_FILE", os.path.join(sys.prefix, "ssl", "cacert.pem"))
PYTHON

# Importing leaves bytecode for what executors load. Compiling everything would take a minute.
"$environment/bin/python" -I -c 'import conceptdet.detector, deltalake, jax, numba, pandas'

# Spark leaves a .tar.gz to the system's tar. A plain .tar it unpacks itself, and refuses this one.
# ISA-L writes gzip's format several times as fast as gzip.
tar -c --owner=0 --group=0 --exclude=./include --exclude='*.a' -C "$environment" . \
    | .tools/uv/bin/python -m isal.igzip -1 >build/environment.tar.gz
echo "Packed build/environment.tar.gz ($(du -h build/environment.tar.gz | cut -f1))."
