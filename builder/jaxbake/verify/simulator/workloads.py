"""The workloads of inside/workloads.py, and what the stand-ins must have seen of each."""

import re
from dataclasses import dataclass

from jaxbake.verify.report import FIRST_KERNEL
from jaxbake.verify.simulator.model import TrialResult

START = "start"
_KERNEL = r"launch \w+"
_MATMUL = rf"{_KERNEL}|call cublas(\w*[Gg]emm\w*|LtMatmul)"
_EXCHANGE = "call nccl(AlltoAll|Send)"


@dataclass(frozen=True)
class Workload:
    name: str
    reaches: str = ""  # a pattern for a line of the journal
    first_sm: int = 0  # the first architecture with hardware for it
    needs_nccl: bool = False

    def reached(self, result: TrialResult) -> str | None:
        """The line that shows it."""
        lines = (line for line in result.journal if re.fullmatch(self.reaches, line))
        return min(lines, default=None) if self.reaches else ""


WORKLOADS = (
    Workload(START),
    Workload(FIRST_KERNEL, _KERNEL),
    Workload("graph", _KERNEL),
    Workload("matmul-f32", _MATMUL),
    Workload("matmul-f64", _MATMUL),
    Workload("matmul-f16", _MATMUL, 53),
    Workload("matmul-int8", _MATMUL, 61),
    Workload("matmul-tf32", _MATMUL, 80),
    Workload("matmul-bf16", _MATMUL, 80),
    Workload("matmul-fp8", _MATMUL, 89),
    Workload("pallas", _KERNEL),
    Workload("pallas-triton", _KERNEL),
    Workload("all-reduce", "call ncclAllReduce", needs_nccl=True),
    Workload("all-gather", "call ncclAllGather", needs_nccl=True),
    Workload("reduce-scatter", "call ncclReduceScatter", needs_nccl=True),
    Workload("all-to-all", _EXCHANGE, needs_nccl=True),
    Workload("resharding", _EXCHANGE, needs_nccl=True),
)
