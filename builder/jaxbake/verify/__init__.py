"""Starting the verification script in a container, and keeping its report."""

from jaxbake.verify.gpu import GpuAccess, find_gpu_access, no_gpu_trouble
from jaxbake.verify.report import Report
from jaxbake.verify.runner import verify_image
from jaxbake.verify.store import standing_report

__all__ = [
    "GpuAccess",
    "Report",
    "find_gpu_access",
    "no_gpu_trouble",
    "standing_report",
    "verify_image",
]
