#!/bin/sh
# The `fetch` stage. A base has no Python, so shell gets one and Python does the rest.
set -eu
umask 022
cd /build

if [ -f cell/downloads/python.tar ]; then
    tar -xf cell/downloads/python.tar -C /
else
    # A source that does not answer fails `update`, though the distribution's own may be fine.
    apt-get update -o Acquire::Retries=1 -o Acquire::http::Timeout=15 || true
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates python3 python3-pip
    export SSL_CERT_FILE=/build/ca.crt PIP_CERT=/build/ca.crt
    { cat /etc/ssl/certs/ca-certificates.crt; printf '%s\n' "${CA_CERTIFICATES:-}"; } >"$PIP_CERT"
    /usr/bin/python3 -m pip install --no-cache-dir --target /build/tools 'py-rattler>=0.30,<0.31'
    PYTHONPATH=/build/tools /usr/bin/python3 fetch/download_python.py
fi

exec /opt/python/bin/python -I fetch/install_wheels.py
