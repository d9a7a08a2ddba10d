"""Do environment variables put another CUDA, or a gate, in the way?"""

import re
from collections.abc import Iterator

from jaxbake.compat import lookup
from jaxbake.compat.claims import Problem, error_if
from jaxbake.compat.components import wheel_name
from jaxbake.compat.reading import Reading
from jaxbake.compat.tables import facts
from jaxbake.compat.versions import below, minor_of, numbers, within

_PATH = "LD_LIBRARY_PATH"
_GATE = "NVIDIA_REQUIRE_CUDA"
_TOOLKIT_FOLDER = re.compile(r"cuda|cudnn|math_libs|nccl", re.IGNORECASE)
_HARMLESS_FOLDER = re.compile(r"/(site|dist)-packages/|/(compat|stubs)(/|$)")
# cuda-12.1, cuda/12.4, CUDA/12.1.1, cudatoolkit/12.2, math_libs/12.4; not nccl_2.18+cuda12.1.
_TOOLKIT_RELEASE = re.compile(
    r"/(?:nvidia-)?(?:cuda(?:[-_]?toolkit|core)?|math_libs)[-_/]?v?(1[0-9]\.[0-9]{1,2})(?![0-9])",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"(cuda|driver|brand)(>=|<=|<|>|=)([\w.]+)")
_HIDING = {
    "CUDA_VISIBLE_DEVICES": ("", "-1", "none", "nodevfiles"),
    "JAX_PLATFORMS": ("cpu",),
    "JAX_PLATFORM_NAME": ("cpu",),
}
_TOOLKIT_HOMES = ("CUDA_ROOT", "CUDA_HOME", "CUDA_PATH", "CUDA_DIR", "XLA_FLAGS", "PATH")


def library_path_shadows(seen: Reading) -> Iterator[Problem]:
    """Another CUDA on `LD_LIBRARY_PATH` is loaded in place of the wheels."""
    stack = seen.stack
    entries = [entry for entry in stack.env.get(_PATH, "").split(":") if entry]
    suspects = [e for e in entries if _TOOLKIT_FOLDER.search(e) and not _HARMLESS_FOLDER.search(e)]
    has_wheels = seen.wheels or (not stack.complete and stack.libraries == "wheels")
    if not (suspects and seen.majors and has_wheels):
        return
    fatal = next(((entry, why) for entry in suspects if (why := _harm(seen, entry))), None)
    yield Problem(
        severity=error_if(fatal),
        cause=f"{_PATH} holds {fatal[0]}, whose {fatal[1]}"
        if fatal
        else f"{_PATH} holds {suspects[0]}, whose libraries can be loaded in place of the wheels'",
        symptom="JAX says `Unable to load cuSPARSE` and runs on the CPU, or torch fails with "
        "`undefined symbol: __nvJitLink`"
        if fatal
        else "an older copy would fail with `undefined symbol` or `Unable to load`",
        culprits=(_PATH,),
        advice=f"Take CUDA's folders out of {_PATH}; set it only for the commands that compile.",
        pins={_PATH: ":".join(entry for entry in entries if entry not in suspects) or None},
        source=facts().shadowing.source,
    )


def system_ptxas(seen: Reading) -> Iterator[Problem]:
    """A variable points XLA at a CUDA older than the one that JAX is built with."""
    build = seen.jax_build
    for name in _TOOLKIT_HOMES if build and seen.stack.libraries == "wheels" else ():
        release = _release_in(seen.stack.env.get(name, ""))
        if build and release and below(release, build.cuda_built):
            yield Problem(
                severity="warning",
                cause=f"{name} leads to CUDA {release}, whose ptxas XLA may find first, but "
                f"{seen.jax_name} is built with CUDA {build.cuda_built}",
                symptom="compiling then fails with `Unsupported .version`",
                culprits=(name, wheel_name("nvcc", build.cuda_major)),
                advice=f"Take that CUDA out of {name} when running JAX.",
                source="https://github.com/jax-ml/jax/issues/25718",
            )
            return


def image_driver_gate(seen: Reading) -> Iterator[Problem]:
    """The image's `NVIDIA_REQUIRE_CUDA` turns this driver away."""
    env, driver = seen.stack.env, seen.stack.driver or ""
    served = lookup.driver_cuda(driver)
    if not served or env.get("NVIDIA_DISABLE_REQUIRE", "").lower() in ("1", "t", "true"):
        return
    gate = env.get(_GATE, "").strip()
    if not gate and _GATE in env and numbers(env.get("CUDA_VERSION")):
        gate = f"cuda>={minor_of(env['CUDA_VERSION'])}"  # what an emptied gate falls back on
    alternatives = [text.split(",") for text in gate.split()]
    if not gate or any(all(_holds(seen, c, served) for c in each) for each in alternatives):
        return
    asked = alternatives[0][0]
    same_major = numbers(asked.removeprefix("cuda>="))[:1] == numbers(served)[:1]
    yield Problem(
        cause=f"the image demands {asked}, and driver {driver} reports CUDA {served}",
        symptom="the container does not start: `unsatisfied condition: cuda>=`",
        culprits=("driver", _GATE),
        advice="Use an image of an older CUDA major, or a newer driver.",
        pins={_GATE: f"cuda>={numbers(served)[0]}.0"} if same_major else {},
        source="https://github.com/NVIDIA/nvidia-container-toolkit/blob/v1.20.0/"
        "internal/config/image/cuda_image.go",
    )


def forward_compatibility(seen: Reading) -> Iterator[Problem]:
    """NVIDIA's forward-compatibility driver libraries are active on a GeForce card."""
    entries = seen.stack.env.get(_PATH, "").split(":")
    compat = [entry for entry in entries if re.search(r"cuda.{0,20}/compat(/|$)", entry)]
    if compat and _brands(seen) == {"geforce"}:
        served = lookup.driver_cuda(seen.stack.driver or "")
        release = _release_in(compat[0]) or seen.stack.env.get("CUDA_VERSION")
        yield Problem(
            severity=error_if(not (served and release) or below(served, minor_of(release))),
            cause=f"{_PATH} holds {compat[0]}, but forward compatibility excludes GeForce cards",
            symptom="start-up fails with `Error 804`",
            culprits=(_PATH, "driver", "gpu"),
            advice=f"Take that folder out of {_PATH}.",
            pins={_PATH: ":".join(entry for entry in entries if entry not in compat) or None},
            source="https://github.com/NVIDIA/nvidia-docker/issues/1515",
        )


def gpu_hidden(seen: Reading) -> Iterator[Problem]:
    """A variable hides every GPU, or tells JAX to use the CPU."""
    for name, hiding in _HIDING.items():
        value = seen.stack.env.get(name)
        if value is not None and value.strip().lower() in hiding:
            yield Problem(
                severity="warning",  # it may be meant
                cause=f"{name} is {value!r}, which leaves the GPU unused",
                symptom="JAX lists only `CpuDevice`",
                culprits=(name,),
                advice=f"unset {name}",
                pins={name: None},
                source="https://docs.jax.dev/en/latest/config_options.html",
            )


def _release_in(path: str) -> str | None:
    match = _TOOLKIT_RELEASE.search(path)
    return match[1] if match else None


def _harm(seen: Reading, entry: str) -> str | None:
    """What is known to break with this folder on the path."""
    release, row = _release_in(entry), facts().shadowing
    if release is None:
        return None
    major = numbers(release)[0]
    if any([major, used] in row.clashing_majors for used in seen.majors):
        return f"CUDA {release} has libraries with the same names as the wheels'"
    listed = lookup.release_of("cusparse", seen.version("cusparse", major), major)
    listed = listed or minor_of(seen.version("cudart", major))
    wheels = []
    if (build := seen.jax_build) and build.checks and build.cuda_major == major:
        wheels.append(listed or minor_of(seen.torch_cuda or "") or build.cuda_built)
    if seen.torch_cuda and seen.torch_major == major and within(seen.listed("torch"), row.torch):
        wheels.append(listed or minor_of(seen.torch_cuda))
    newer = next((theirs for theirs in wheels if below(release, theirs)), None)
    if newer and lookup.component_versions("nvjitlink", major):
        return f"nvJitLink {release} is loaded for the wheels of CUDA {newer}"
    return None


def _brands(seen: Reading) -> set[str]:
    consumer = re.compile(r"GTX? |TITAN|MX|RTX [2-9]0[5-9]0")
    return {"geforce" if consumer.match(gpu.name) else "other" for gpu in seen.stack.gpus}


def _holds(seen: Reading, condition: str, served: str) -> bool:
    """A condition that cannot be read or decided is taken to hold."""
    match = _CONDITION.fullmatch(condition)
    if match is None:
        return True
    name, operator, value = match.groups()
    if name == "brand":
        return _brands(seen) != {"geforce"} or value.startswith(("geforce", "titan"))
    ours = numbers(served if name == "cuda" else seen.stack.driver)[: len(numbers(value))]
    theirs = numbers(value)
    return ("=" in operator and ours == theirs) or (
        ours < theirs if "<" in operator else ">" in operator and ours > theirs
    )
