"""Pasted text or a live environment -> Evidence -> Diagnosis."""

from jaxbake.doctor.diagnosis import diagnose
from jaxbake.doctor.entry import working_entry
from jaxbake.doctor.live import local_machine, probe_image, probe_interpreter
from jaxbake.doctor.model import Diagnosis, EntryKeys, Evidence
from jaxbake.doctor.paste import read_paste, seen_gpu
