"""Git checkouts, whatever the developer's own settings are."""

import os
import subprocess

_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_IDENTITY = ("-c", "user.name=test", "-c", "user.email=test@example.org")


def git(folder, *words, **variables):
    command = ["git", *_IDENTITY, *words]
    variables = os.environ | _SETTINGS | variables
    return subprocess.run(
        command, cwd=folder, env=variables, check=True, capture_output=True, text=True
    ).stdout


def commit_all(folder, date="2026-01-01T12:00:00Z"):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "-m", "Work", GIT_COMMITTER_DATE=date)
