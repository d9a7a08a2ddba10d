"""`jaxbake job`."""

import re
from enum import StrEnum
from typing import Annotated

import typer

from jaxbake.cli import completion, options
from jaxbake.cli.console import print_document
from jaxbake.cli.progress import choose_progress
from jaxbake.cluster.job import ClusterJob
from jaxbake.cluster.kubernetes import Kubernetes, kubernetes_job
from jaxbake.cluster.slurm import Slurm, slurm_job
from jaxbake.compat import Gpu
from jaxbake.errors import BadInput
from jaxbake.matrix.gpus import named_gpu
from jaxbake.oci.references import Reference
from jaxbake.oci.registry.image import RemoteImage
from jaxbake.oci.registry.repository import Repository
from jaxbake.platforms import Platform
from jaxbake.publish.references import get_remote
from jaxbake.spec.envelope import is_architecture
from jaxbake.squashfs.reading import ImageFile, named_file, read_image_file


class Scheduler(StrEnum):
    KUBERNETES = "kubernetes"
    SLURM = "slurm"


class SlurmRuntime(StrEnum):
    APPTAINER = "apptainer"
    PYXIS = "pyxis"


_ONE_LINE = r"[^\x00-\x1f\x7f]*"
_SLURM_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.,:@/+=-]*"
_KUBERNETES_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"
_LABEL_WORD = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_KEY = rf"({_KUBERNETES_NAME}/)?{_LABEL_WORD}"
# Option -> what it is for, the form of its value, and an example. Nothing else can reach a script.
_FORMS = {
    "env": (None, rf"[A-Za-z_][A-Za-z0-9_]*={_ONE_LINE}", "NCCL_SOCKET_IFNAME=eth0"),
    "runtime": (Scheduler.SLURM, r"\w+", "pyxis"),
    "partition": (Scheduler.SLURM, _SLURM_WORD, "gpu"),
    "account": (Scheduler.SLURM, _SLURM_WORD, "my-lab"),
    "gres": (Scheduler.SLURM, _SLURM_WORD, "gpu:h100:2"),
    "scratch": (Scheduler.SLURM, f"/{_ONE_LINE}", "/scratch/me"),
    "namespace": (Scheduler.KUBERNETES, _KUBERNETES_NAME, "research"),
    "pull-secret": (Scheduler.KUBERNETES, _KUBERNETES_NAME, "registry-login"),
    "runtime-class": (Scheduler.KUBERNETES, _KUBERNETES_NAME, "nvidia"),
    "node-selector": (
        Scheduler.KUBERNETES,
        rf"{_KEY}=({_LABEL_WORD})?",
        "cloud.google.com/gke-accelerator=nvidia-l4",
    ),
    "toleration": (
        Scheduler.KUBERNETES,
        rf"{_KEY}(=({_LABEL_WORD})?)?(:(NoSchedule|PreferNoSchedule|NoExecute))?",
        "team=research:NoSchedule",
    ),
    "resource": (Scheduler.KUBERNETES, rf"{_KEY}=[0-9]+(m|k|Ki|[MGT]i?)?", "rdma/ib=1"),
    "annotation": (Scheduler.KUBERNETES, f"{_KEY}={_ONE_LINE}", "k8s.v1.cni.cncf.io/networks=ib"),
}
_NODES, _SLURM, _KUBERNETES = "Across nodes", "Slurm", "Kubernetes"
_LARGEST = 100_000  # of a count, a bandwidth or a number of seconds
Text = str | None
Texts = list[str] | None


def _option(metavar: str, text: str, panel: str | None = None) -> object:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


def job(
    reference: Annotated[
        str,
        typer.Argument(
            metavar="REF", help="A pushed image. For Slurm, also a SIF or squashfs from `build`."
        ),
    ],
    scheduler: Annotated[Scheduler, typer.Option("--for", case_sensitive=False)],
    gpu: Annotated[
        Text,
        typer.Option(
            metavar="NAME",
            help="The GPU type, such as H100. Default: any.",
            autocompletion=completion.gpus,
        ),
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="GPUs on each node. Two also test NCCL.")] = 1,
    no_gpu: Annotated[
        bool, typer.Option("--no-gpu", help="Ask for none: a rehearsal on the CPU.")
    ] = False,
    platform: options.PushedPlatform = None,
    env: Annotated[Texts, _option("NAME=VALUE", "A variable, such as NCCL's; repeatable.")] = None,
    nodes: Annotated[int, _option("N", "Also check the network between N nodes.", _NODES)] = 1,
    min_bandwidth: Annotated[
        float | None, _option("GB/S", "With less bus bandwidth there is no verdict.", _NODES)
    ] = None,
    wait: Annotated[
        int | None, _option("SECONDS", "For a late rank. Default: 600.", _NODES)
    ] = None,
    runtime: Annotated[
        SlurmRuntime | None, _option("NAME", "apptainer, or pyxis (a squashfs's default).", _SLURM)
    ] = None,
    partition: Annotated[Text, _option("NAME", "The partition.", _SLURM)] = None,
    account: Annotated[Text, _option("NAME", "The account to charge.", _SLURM)] = None,
    gres: Annotated[Text, _option("SPEC", "Default: gpu:TYPE:COUNT.", _SLURM)] = None,
    scratch: Annotated[
        Text, _option("DIR", "For the image file and caches. Default: $SCRATCH.", _SLURM)
    ] = None,
    namespace: Annotated[Text, _option("NAME", "The namespace.", _KUBERNETES)] = None,
    pull_secret: Annotated[
        Text, _option("NAME", "The secret with the registry's login.", _KUBERNETES)
    ] = None,
    runtime_class: Annotated[
        Text, _option("NAME", "Where NVIDIA's runtime is not the default.", _KUBERNETES)
    ] = None,
    node_selector: Annotated[
        Texts, _option("KEY=VALUE", "In place of the GPU's own labels.", _KUBERNETES)
    ] = None,
    toleration: Annotated[
        Texts, _option("TAINT", "KEY, with =VALUE and :EFFECT if you like.", _KUBERNETES)
    ] = None,
    resource: Annotated[
        Texts, _option("NAME=N", "More to ask for, such as RDMA devices.", _KUBERNETES)
    ] = None,
    annotation: Annotated[
        Texts, _option("KEY=VALUE", "For the pods, such as a second network.", _KUBERNETES)
    ] = None,
) -> None:
    """Print a cluster job that verifies an image and leaves a report for `attest`."""
    given: dict[str, Text | Texts] = {
        "runtime": runtime,
        "partition": partition,
        "account": account,
        "gres": gres,
        "scratch": scratch,
        "namespace": namespace,
        "pull-secret": pull_secret,
        "runtime-class": runtime_class,
        "env": env,
        "node-selector": node_selector,
        "toleration": toleration,
        "resource": resource,
        "annotation": annotation,
    }
    for option, values in given.items():
        for value in [values] if isinstance(values, str) else values or ():
            _check(option, value, scheduler)
    _check_numbers(nodes, {"--min-bandwidth": min_bandwidth, "--wait": wait})
    if no_gpu and (gpu or gres or count > 1):
        raise BadInput("--no-gpu does not go with --gpu, --count or --gres.", "Leave one out.")
    if gres and count > 1 and not re.search(rf":{count}(,|$)", gres):
        choose_progress().warn(
            f"--count {count} has no effect beside --gres {gres}. "
            f"Put the number into --gres, as in gpu:h100:{count}."
        )
    known_gpu = named_gpu(gpu, "--gpu") if gpu else None
    if known_gpu and is_architecture(known_gpu.name) and scheduler == Scheduler.SLURM and not gres:
        raise BadInput(
            f"Slurm cannot choose GPUs by an architecture such as {gpu}.",
            "Name a model, or give --gres: `sinfo -o %G` lists the cluster's types.",
        )
    image, plain_http = _find_image(reference, options.one_platform(platform), known_gpu)
    job = ClusterJob(image, gpu, 0 if no_gpu else count, nodes, min_bandwidth, wait, _pairs(env))
    if scheduler == Scheduler.SLURM:
        slurm = Slurm(runtime, partition, account, gres, scratch)
        print_document(slurm_job(job, slurm, plain_http))
        return
    kubernetes = Kubernetes(
        namespace=namespace,
        pull_secret=pull_secret,
        runtime_class=runtime_class,
        node_selector=_pairs(node_selector),
        tolerations=toleration or (),
        resources=_pairs(resource),
        annotations=_pairs(annotation),
    )
    print_document(kubernetes_job(job, kubernetes))


def _find_image(
    reference: str, platform: Platform | None, gpu: Gpu | None
) -> tuple[RemoteImage | ImageFile, bool]:
    """Also whether its registry speaks plain HTTP."""
    if path := named_file(reference):
        file = read_image_file(path)
        if platform and platform != file.platform:
            raise BadInput(
                f"{path} is an {file.platform.name} image.",
                f"Leave out --platform, or build a file with `--platform {platform.name}`.",
            )
        return file, False
    pushed = Reference.parse_pushed(reference)
    with Repository(pushed.repository) as repository:
        return get_remote(repository, pushed.version, platform, gpu), repository.is_plain_http


def _check(option: str, value: str, scheduler: Scheduler) -> None:
    owner, form, example = _FORMS[option]
    if owner not in (None, scheduler):
        raise BadInput(f"--{option} is for {owner}, not for {scheduler}.", "Leave it out.")
    if not re.fullmatch(form, value):
        raise BadInput(f"--{option}: {value!r} is not valid.", f"Write it as in {example}.")


def _check_numbers(nodes: int, across_nodes: dict[str, float | None]) -> None:
    for option, number in {"--nodes": nodes, **across_nodes}.items():
        if number is not None and not 0 < number < _LARGEST:
            raise BadInput(
                f"{option}: {number} is not valid.", f"Give one above 0 and below {_LARGEST:,}."
            )
        if number and nodes == 1 and option in across_nodes:
            raise BadInput(f"{option} is for a run across nodes.", "Add --nodes 2, or more.")


def _pairs(texts: Texts) -> dict[str, str]:
    return dict(text.split("=", 1) for text in texts or ())
