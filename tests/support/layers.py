"""What an image's own layers hold, read from `docker save`.

A container is no witness: it hides what a later layer deletes, and fuse-overlayfs before 1.16
can leave an entry out when it lists a large folder again.
"""

import json
import tarfile
import tempfile


def own_members(client, image, base):
    """Each tar member of the layers above those of `base`, with a file's content or else b""."""
    with tempfile.TemporaryFile() as file:
        file.writelines(client.api.get_image(image.id))
        file.seek(0)
        with tarfile.open(fileobj=file) as saved:
            [manifest] = json.load(saved.extractfile("manifest.json"))
            for name in manifest["Layers"][len(base.layers) :]:
                with tarfile.open(fileobj=saved.extractfile(name)) as layer:
                    for member in layer:
                        is_file = member.isreg() or member.islnk()
                        yield member, layer.extractfile(member).read() if is_file else b""
