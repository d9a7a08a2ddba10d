"""What looks like a credential, and would go to everyone who can pull the image."""

import re
from collections.abc import Iterator

from jaxbake.assemble.application.source import SourceTree
from jaxbake.matrix import Cell

_NAMES = re.compile(
    r"(.*/)?(\.env(rc|\.(?!example|sample|template|dist)[\w.-]+)?|[\w.-]*\w\.env|[._]netrc|\.pypirc"
    r"|\.git-credentials|\.pgpass|\.s3cfg|\.boto|id_(rsa|dsa|ecdsa|ed25519)|kaggle\.json|kubeconfig"
    r"|[^/]*\.(p12|pfx|jks|keytab|key)|\.?(secrets?|credentials?|token)(\.(json|ya?ml|toml|txt))?"
    r"|[^/]*(service[-_]account|client_secret)[^/]*\.json|\.docker/config\.json|\.kube/config)",
    re.IGNORECASE,
)
# One for each start, since a search for a fixed text is many times faster than for a choice.
_CONTENTS = [
    re.compile(pattern)
    for pattern in (
        rb"PRIVATE KEY( BLOCK)?-----",
        rb"hf_[A-Za-z]{34}\b",
        rb"AKIA[A-Z2-7]{16}\b",
        rb"gh[pos]_[A-Za-z0-9]{36}\b",
        rb"github_pat_\w{80}",
        rb"glpat-[\w-]{20}",
        rb"pypi-AgE[\w-]{50}",
        rb"_authToken=\w",
    )
]
_LARGEST_READ = 100_000
_VARIABLE = re.compile(r"(.*_)?(TOKEN|SECRET|PASSWORD|PASSWD|(API|ACCESS|SECRET)_?KEY)", re.I)


def suspect_files(tree: SourceTree) -> Iterator[str]:
    for name, file in tree.files.items():
        content = b"".join(file.chunks()) if 0 < file.size <= _LARGEST_READ else b""
        if (file.size and _NAMES.fullmatch(name)) or any(it.search(content) for it in _CONTENTS):
            yield name


def suspect_variables(cell: Cell) -> list[str]:
    return [name for name, value in cell.env if value and _VARIABLE.fullmatch(name)]
