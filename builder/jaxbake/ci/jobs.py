"""Kubernetes and Slurm jobs that verify one pushed image on a cluster's GPU."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

import jinja2
import yaml

from jaxbake.compat import Gpu, misfits
from jaxbake.errors import CheckFailed
from jaxbake.matrix.gpus import named_gpu
from jaxbake.oci.references import Reference
from jaxbake.oci.registry.image import RemoteImage
from jaxbake.places import shipped_dir
from jaxbake.runtime.model import GPU_ENVIRONMENT
from jaxbake.spec.envelope import labelled_envelope
from jaxbake.spec.paths import VERIFIER

# How NVIDIA's GPU feature discovery spells a model: NVIDIA-H100-80GB-HBM3, Tesla-T4.
_PRODUCT = re.compile(r"(NVIDIA|Tesla|Quadro|GRID)-[A-Za-z0-9_.-]{0,54}[A-Za-z0-9]")
# Numbers and dates start with a digit, a sign or a dot.
_ONLY_TEXT = re.compile(r"(?i)(?!(y|n|yes|no|on|off|true|false|null)$)([a-z/]|--).*")


@dataclass(frozen=True)
class ClusterJob:
    image: RemoteImage
    gpu: str | None = None  # as the user named it
    count: int = 1

    def __post_init__(self) -> None:
        gpus = [self.known_gpu] if self.known_gpu else []
        if why := misfits(labelled_envelope(self.image.labels), gpus, None):
            raise CheckFailed(
                f"The image is not for that GPU: {why[0]}.", "Choose another, or another cell."
            )

    @property
    def known_gpu(self) -> Gpu | None:
        return named_gpu(self.gpu) if self.gpu else None

    @property
    def name(self) -> str:
        gpu = self.known_gpu.name if self.known_gpu else ""
        words = re.findall("[a-z0-9]+", f"verify {self.image.digest[7:19]} {gpu.lower()}")
        return "-".join(words)

    @property
    def command(self) -> list[str]:
        return [VERIFIER, "--json", "--require-gpu", "--fingerprint", self.image.fingerprint]


@dataclass(frozen=True)
class Kubernetes:
    namespace: str | None = None
    pull_secret: str | None = None
    node_selector: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Slurm:
    runtime: str = "apptainer"
    partition: str | None = None
    account: str | None = None
    gres: str | None = None
    scratch: str | None = None


class _Quoting(yaml.SafeDumper):
    """kubectl's parser takes more words for booleans and numbers than PyYAML: `y`, `09`, `1e3`."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_plain = _ONLY_TEXT.fullmatch(data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if is_plain else "'")


_Quoting.add_representer(str, _Quoting.represent_str)


def kubernetes_job(order: ClusterJob, cluster: Kubernetes) -> str:
    container = {
        "name": "verify",
        "image": order.image.reference,
        "command": order.command,
        # NVIDIA_VISIBLE_DEVICES is the device plugin's to set.
        "env": [
            {"name": name, "value": value}
            for name, value in GPU_ENVIRONMENT.items()
            if name != "NVIDIA_VISIBLE_DEVICES"
        ],
        "resources": {
            "requests": {"cpu": "2", "memory": "8Gi"},
            "limits": {"nvidia.com/gpu": order.count, "memory": "16Gi"},
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            {"name": "tmp", "mountPath": "/tmp"},
            {"name": "shm", "mountPath": "/dev/shm"},
        ],
    }
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "nodeSelector": dict(cluster.node_selector) or _gpu_labels(order),
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}],
        "imagePullSecrets": [{"name": cluster.pull_secret}] if cluster.pull_secret else None,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 12345,
            "runAsGroup": 12345,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [
            {"name": "tmp", "emptyDir": {}},
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}},
        ],
    }
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": _given({"name": order.name, "namespace": cluster.namespace}),
        "spec": {"backoffLimit": 0, "template": {"spec": _given(pod)}},
    }
    kubectl = f"kubectl -n {cluster.namespace}" if cluster.namespace else "kubectl"
    return (
        f"# Verifies one image on {order.known_gpu.name if order.known_gpu else 'any GPU'}. "
        "Its log is the report, passed or failed:\n"
        f"#   {kubectl} apply -f THIS_FILE\n"
        f"#   {kubectl} logs --follow job/{order.name} > report.json   # once the pod has started\n"
        f"#   jaxbake attest {order.image.reference} report.json\n"
        f"#   {kubectl} delete job/{order.name}\n"
        + yaml.dump(job, Dumper=_Quoting, sort_keys=False)
    )


def slurm_job(order: ClusterJob, cluster: Slurm, plain_http: bool) -> str:
    # Each site names its own GRES types, but nearly all use the model in lower case.
    gpu = order.known_gpu
    kind = [re.sub(r"\W", "", gpu.name.lower())] if gpu else []
    named = Reference(order.image.repository)
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["quote"] = shlex.quote
    template = (shipped_dir() / "templates/verify.sbatch.j2").read_text("utf-8")
    return environment.from_string(template).render(
        order=order,
        cluster=cluster,
        gres=cluster.gres or ":".join(["gpu", *kind, str(order.count)]),
        # Every release of enroot takes a digest where the tag goes.
        enroot_address=f"docker://{named.api_host}#{named.path}:{order.image.digest}",
        plain_http=plain_http,
    )


def _gpu_labels(order: ClusterJob) -> dict[str, str]:
    if order.gpu and _PRODUCT.fullmatch(order.gpu):
        return {"nvidia.com/gpu.product": order.gpu}
    if order.known_gpu is None:
        return {}
    major, _, minor = order.known_gpu.compute_capability.partition(".")
    return {"nvidia.com/gpu.compute.major": major, "nvidia.com/gpu.compute.minor": minor}


def _given(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value not in (None, {})}
