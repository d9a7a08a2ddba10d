"""Plays a project's workflow jobs as GitHub's runner would, on a Linux that is not Ubuntu.

Its Python is too old, it has no sudo, and actions/setup-python has no build for it. The project's
own actions and scripts run for real; other people's actions are stood in for.
"""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from functools import reduce
from pathlib import Path

import uv
import yaml

_TOKEN = re.compile(r"'[^']*'|&&|\|\||\b[a-z]+(?:\.[\w-]+)+")


def evaluate(expression, contexts):
    def as_python(token):
        if token[0].startswith("'"):
            return token[0]
        return {"&&": "and", "||": "or"}.get(token[0]) or f"look_up({token[0]!r})"

    def look_up(path):
        return reduce(lambda found, key: (found or {}).get(key, ""), path.split("."), contexts)

    functions = {"look_up": look_up, "fromJSON": json.loads, "format": str.format}
    return eval(_TOKEN.sub(as_python, expression.strip("${} ")), functions)


def _filled(values, contexts):
    return {
        name: re.sub(r"\$\{\{(.*?)\}\}", lambda it: evaluate(it[1], contexts), value)
        if isinstance(value, str)
        else json.dumps(value)
        for name, value in values.items()
    }


def _pairs(path):
    return dict(re.findall("(.+?)=(.*)", path.read_text()))


class StepFailed(Exception):
    pass


class GithubRunner:
    def __init__(self, checkout, home, variables=None, secrets=None):
        self.checkout, self.home = checkout, home
        self.contexts = {
            "vars": variables,
            "secrets": secrets or {},
            "runner": {"environment": "self-hosted"},
            "github": {"repository": "Owner/Repo", "actor": "actor", "token": "job-token"},
        }
        (home / "bin").mkdir(parents=True)
        for name in ("python", "python3", "pip", "sudo"):
            (home / "bin" / name).write_text(f"#!/bin/sh\necho 'no usable {name}' >&2; exit 1\n")
            (home / "bin" / name).chmod(0o755)

    def job(self, workflow, name, until=""):
        """The outputs that reach later jobs. It stops after the step that uses `until`."""
        document = yaml.safe_load((self.checkout / f".github/workflows/{workflow}").read_text())
        job = document["jobs"][name]
        steps = job["steps"]
        if until:
            steps = steps[: [step.get("uses") for step in steps].index(until) + 1]
        shutil.rmtree(self.home / "temp", ignore_errors=True)
        (self.home / "temp").mkdir()
        self.environment = os.environ | document["env"]
        self.environment |= {
            "PATH": f"{self.home}/bin:{os.environ['PATH']}",
            "PYTHONPATH": "",
            "RUNNER_TEMP": str(self.home / "temp"),
            "DOCKER_CONFIG": str(self.home / "temp"),
            **{f"GITHUB_{it}": str(self.home / it) for it in ("ENV", "PATH", "OUTPUT")},
        }
        self.environment.pop("GITHUB_STEP_SUMMARY", None)
        if job["permissions"].get("id-token") == "write":
            self.environment["ACTIONS_ID_TOKEN_REQUEST_TOKEN"] = "identity"
        self.steps = self._play(steps, {})
        outputs = _filled(job.get("outputs", {}), self.contexts | {"steps": self.steps})
        return {name: value for name, value in outputs.items() if not self.holds_secret(value)}

    def holds_secret(self, text):
        """actions/runner masks each trimmed line of a secret (InitializeSecretMasker, in
        Worker.cs), and skips a job's output that masking would change (JobExtension.cs)."""
        lines = "\n".join(self.contexts["secrets"].values()).splitlines()
        return any(line.strip() in text for line in lines if line.strip())

    def run(self, script, **variables):
        files = [Path(self.environment[f"GITHUB_{it}"]) for it in ("ENV", "PATH", "OUTPUT")]
        for file in files:
            file.write_text("")
        run = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=self.checkout,
            env=self.environment | variables,
            capture_output=True,
            text=True,
        )
        if run.returncode:
            raise StepFailed(run.stderr)
        self.environment |= _pairs(files[0])
        for folder in files[1].read_text().splitlines():
            self.environment["PATH"] = f"{folder}:{self.environment['PATH']}"
        return _pairs(files[2])

    def _play(self, steps, inputs):
        done = {}
        contexts = self.contexts | {"inputs": inputs, "steps": done}
        for step in steps:
            if "if" in step and not evaluate(step["if"], contexts):
                continue
            if "run" in step:
                outputs = self.run(step["run"], **_filled(step.get("env", {}), contexts))
                done[step.get("id")] = {"outputs": outputs}
            else:
                self._use(step["uses"].partition("@")[0], _filled(step.get("with", {}), contexts))
        return done

    def _use(self, name, inputs):
        if name.startswith("./"):
            action = yaml.safe_load((self.checkout / name / "action.yaml").read_text())
            defaults = {key: it.get("default") for key, it in action["inputs"].items()}
            assert inputs.keys() <= defaults.keys()
            self._play(action["runs"]["steps"], defaults | inputs)
        elif name == "astral-sh/setup-uv":
            # The Python that uv would download is the one that runs the tests.
            for program, target in (("uv", uv.find_uv_bin()), ("python3.11", sys.executable)):
                (self.home / "bin" / program).unlink(missing_ok=True)
                (self.home / "bin" / program).symlink_to(target)
        elif name == "docker/login-action":
            login = f"{inputs['username']}:{inputs['password'].strip()}"
            auths = {inputs["registry"]: {"auth": base64.b64encode(login.encode()).decode()}}
            (self.home / "temp/config.json").write_text(json.dumps({"auths": auths}))
        elif name != "actions/checkout":
            raise StepFailed(f"{name} does not run here")
