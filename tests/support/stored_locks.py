"""A fresh lock for any cell, made from another lock with no index."""

from jaxbake.lock.inputs import inputs_checksum
from jaxbake.lock.store import dump_lock


def store(project, cell, lock, versions, envelope):
    wheels = tuple(
        wheel.model_copy(update={"version": versions.get(wheel.name, wheel.version)})
        for wheel in lock.main.wheels
    )
    main = lock.main.model_copy(update={"wheels": wheels})
    changes = {"id": cell.id, "inputs": inputs_checksum(cell), "main": main, "envelope": envelope}
    path = project / "images" / cell.id / "lock.json"
    path.parent.mkdir(parents=True)
    path.write_bytes(dump_lock(lock.model_copy(update=changes)))
    return path
