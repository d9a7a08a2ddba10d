"""docs/compatibility.md, made from the facts and the rules."""

from jaxbake.compat.arm_document import arm_section
from jaxbake.compat.components import prose_name
from jaxbake.compat.ecosystem_document import libraries_section
from jaxbake.compat.markdown import evidence, span, table
from jaxbake.compat.rows import KnownBad
from jaxbake.compat.rules import KNOWN_BAD, RULES
from jaxbake.compat.tables import facts
from jaxbake.compat.versions import minor_of, numbers

_SHOWN = ("cudart", "nvcc", "nvjitlink", "cupti", "cublas", "cufft", "cusolver", "cusparse")

_PAGE = """\
# Compatibility

The facts and rules by which jaxbake refuses a cell or holds a package back, for Linux on x86_64
and [aarch64](#arm64).
**This project has proved no row on a real GPU.** `jaxbake facts --markdown` writes this page
from the files in `builder/jaxbake/compat/data/`; edit those, not the page.

Each row names its evidence: upstream `source` code, a wheel's `metadata`, NVIDIA's
`documentation`, a user's or third party's `report`, a run on a [`simulated`](simulation.md) GPU, a
[`measured`](#libraries) install, or `unconfirmed`, which can only warn.

## Rules

An error refuses a cell; a warning does not. A rule whose inputs are unknown stays silent. A partial
listing is judged as a CUDA install, and where it fits several builds of JAX, as the one with the
fewest errors. Findings come in this order, errors first.

{rules}

## Known-bad versions

{known_bad}

## JAX

XLA needs the cuDNN major that it is built against, at that minor or a later one, whatever the
metadata declares. A build with a local version comes from JAX's release page, not from the index.

{jax}

{pythons}

These are locked because JAX imports them without requiring them: {undeclared}.

These releases of jax install a jaxlib, plugin and pjrt of another version: {other_jaxlibs}.

## Libraries

{libraries}

## Names

[`doctor`](doctor.md#missing-names) knows which releases have a name, from the `*_names.txt` files.
`python -m tools.write_jax_names` adds the releases that they lack.

- **jax**, every release from 0.2.19, from its source: modules and their names, private and
  deprecated ones too; options; the attributes and keywords of what is exported.
- **jaxlib**, every release on the index, and conda-forge's older ones from 0.3.15: modules, their
  names and the attributes of classes. Compiled modules are imported, or read from conda's stubs.
- **NumPy** from 1.19 and **SciPy** from 1.7, in the last patch of each minor, and every
  **ml_dtypes**, by importing them: modules, and the names of the public packages.

A release between two that were read is taken to have what both have. Of MLIR's bindings and the
insides of Pallas and Mosaic, only the modules are recorded.
`pytest --exhaustive -s tests/integration/compat/test_jax_names.py` imports five releases of JAX,
and asks each loaded module for every name that it ever had. Of some 18,000 answers for each, 23
to 57 differ from the files: names that depend on a GPU or on jaxlib's version, lazy imports, and
what a module merely imports from outside JAX.

## PyTorch

The first variant of each release is the one on the index. The others are on PyTorch's own index,
and their wheels were not opened. Code for compute capability X.y also serves later minors of X.

{torch}

## CUDA

Any release runs on the oldest driver of its major, by minor-version compatibility, unless JAX has a
floor of its own. NCCL and NVSHMEM belong to no release: the versions here are what jaxbake locks
unless JAX or torch needs others. Each NCCL holds code for its release's GPUs.
NVSHMEM starts at compute capability 7.0. Whether NVIDIA still serves an old tag is unconfirmed.

{cuda}

{majors}

The components of each release's newest usable patch, from the metadata of `cuda-toolkit`:

{toolkit}

## GPUs

A GPU can be named as nvidia-smi does (`NVIDIA A100-SXM4-80GB`), as a cloud does (`nvidia-tesla-t4`,
`p4d`, `a2-highgpu`), in short (`4090`), or by architecture (`sm_70`). A name that fits several
architectures, such as `RTX 6000`, is refused. The limits come from NVIDIA's [CUDA]({cuda_matrix})
and [cuDNN]({cudnn_matrix}) support matrices; each oldest cuDNN is unconfirmed and only warns.

{gpus}

## arm64

{arm}

## Adding a release

`jaxbake facts --check-index` lists the releases on your index that the facts lack, with the file to
extend, and exits 1 if there are any. Until then such a release is judged as the newest known one,
with a warning. Each file explains its keys at the top.

| New | Add |
|---|---|
| JAX | a line in `jax_releases.toml`; extend or add a build in `jax.toml` |
| PyTorch | a release in `torch.toml` |
| CUDA | the line that the command prints to `toolkit.toml`; for a new minor, a row in `cuda.toml` |
| cuDNN, NCCL, NVSHMEM | the version to its major's list in `cuda.toml` |
| GPU | its name, or a new architecture, in `gpus.toml` |
| A release that lacks an aarch64 wheel | its exception in `arm64.toml` |
| A bad version | a row in `known_bad.toml` |

Then run `jaxbake facts --markdown > docs/compatibility.md` and the tests.
"""


def markdown() -> str:
    rows = facts()
    others = [f"{r.version} ({r.jaxlib})" for r in rows.jax.values() if r.jaxlib != r.version]
    return _PAGE.format(
        rules=_rules(),
        known_bad=_known_bad(),
        jax=_jax(),
        pythons=table("From jaxlib|Python", rows.jaxlib_pythons.items()),
        other_jaxlibs=", ".join(others),
        undeclared=", ".join(f"{row.package} for jax `{row.jax}`" for row in rows.undeclared),
        libraries=libraries_section(),
        torch=_torch(),
        cuda=_cuda(),
        majors=_majors(),
        toolkit=_toolkit(),
        gpus=_gpus(),
        arm=arm_section(),
        cuda_matrix=rows.gpu_sources["cuda"],
        cudnn_matrix=rows.gpu_sources["cudnn"],
    )


def _rules() -> str:
    link = "[Known-bad versions](#known-bad-versions), each under its own name."
    lines = (
        (f"`{name}`", rule.__doc__) if name != KNOWN_BAD else ("", link)
        for name, rule in RULES.items()
    )
    return table("Rule|Finds", lines)


def _known_bad() -> str:
    return table(
        "Rule|Severity|When|Needs|Cause|Symptom|Evidence",
        (
            (
                f"`{row.rule}`",
                row.severity + (", corrupts data" if row.corrupts else ""),
                _conditions(row),
                f"{prose_name(row.subject)} `{row.allow}`",
                row.cause,
                row.symptom,
                evidence(row),
            )
            for row in facts().known_bad
        ),
    )


def _conditions(row: KnownBad) -> str:
    parts = [
        prose_name(name) + ("" if wanted == ">=0" else f" `{wanted}`")
        for name, wanted in row.when.items()
    ]
    parts += [f"compute capability `{row.gpus}`"] if row.gpus else []
    parts += [f"not on {', '.join(row.spared_gpus)}"] if row.spared_gpus else []
    parts += ["several GPUs"] if row.several_gpus else []
    parts += ["from a wheel"] if row.wheel_only else []
    parts += [f"`{row.unless_set}` unset"] if row.unless_set else []
    parts += ["nvJitLink too"] if row.compilers else []
    return ", ".join(parts)


def _jax() -> str:
    rows = sorted(facts().jax_packagings, key=lambda row: (row.cuda_major, numbers(row.first)))
    faults = facts().driver_faults
    return table(
        "jaxlib|Build|CUDA built|CUDA floor|cuDNN|NCCL floor|Driver floor|Compiles through|"
        "Oldest GPU|NVIDIA's wheels|Evidence",
        (
            (
                span(row.first, row.last),
                f"`{row.plugin or '+' + str(row.local)}`",
                row.cuda_built,
                row.cuda_floor + (" only" if row.cuda_last else ""),
                row.cudnn + ("" if row.cudnn_confirmed else " (unconfirmed)"),
                row.nccl,
                row.driver and f"[{row.driver}]({faults[row.driver_fault or ''].source})",
                f"nvJitLink from {row.nvjitlink}" if row.nvjitlink else "ptxas",
                row.oldest_gpu,
                f"`jax[{row.extra}]`" if row.extra else "by name" if row.wheels else "not usable",
                evidence(row),
            )
            for row in rows
        ),
    )


def _torch() -> str:
    newest = {minor_of(version): builds for version, builds in facts().torch.items()}
    return table(
        "torch|Python|Variant|CUDA|cuDNN|NCCL|Compute capabilities|Evidence",
        (
            (
                minor if build.on_index else "",
                build.python if build.on_index else "",
                build.variant,
                build.cuda,
                build.cudnn,
                build.nccl,
                span(build.gpus[0], build.gpus[-1]),
                evidence(build),
            )
            for minor, builds in newest.items()
            for build in builds
            if build.cuda
        ),
    )


def _cuda() -> str:
    return table(
        "CUDA|Own driver|Oldest driver|GPUs|NCCL|NVSHMEM|Image tag|Its cuDNN|Evidence",
        (
            (
                row.version,
                row.driver,
                row.oldest_driver,
                span(row.compute_capabilities[0], row.compute_capabilities[-1]),
                row.nccl,
                row.nvshmem,
                row.image.tag + ("" if row.image.confirmed else " (unconfirmed)"),
                row.image.cudnn,
                evidence(row),
            )
            for row in facts().cuda.values()
        ),
    )


def _majors() -> str:
    return table(
        "CUDA major|cuDNN built for it|cuDNN wheels",
        (
            (major, f"`{row.cudnn}`", span(wheels[0], wheels[-1]) if wheels else "none")
            for major, row in facts().cuda_majors.items()
            for wheels in [row.wheels.get("cudnn", ())]
        ),
    )


def _toolkit() -> str:
    return table(
        "|".join(["Patch", *_SHOWN]),
        (
            (patch.version, *map(patch.components.get, _SHOWN))
            for row in facts().cuda.values()
            for patch in row.patches[:1]
        ),
    )


def _gpus() -> str:
    return table(
        "Compute capability|Family|CUDA|cuDNN|NCCL|Driver|JAX|GPUs|Evidence",
        (
            (
                row.compute_capability,
                row.family,
                span(row.first_cuda, row.last_cuda),
                span(row.first_cudnn, row.last_cudnn),
                span(None, row.last_nccl),
                span(row.first_driver, row.last_driver),
                span(row.first_jax_built, None),
                ", ".join(row.gpus),
                evidence(row),
            )
            for row in facts().architectures.values()
        ),
    )
