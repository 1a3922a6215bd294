"""What `make deb` and `make image` wrote, and the manifest."""
import json
import subprocess
import tarfile

import pytest
import yaml

import harness

CHECKOUT = harness.HERE.parents[1]
MANIFEST = CHECKOUT / "deploy/kubernetes/smolder.yaml"


def built(name, target):
    path = harness.BINARY.with_name(name)
    return path if path.exists() else pytest.skip(f"needs `make {target}`")


def deb():
    return built("smolder.deb", "deb")


def image():
    return built("smolder-image.tar", "image")


def unpack_image(root):
    """Returns how the image asks to be run."""
    with tarfile.open(image()) as archive:
        def blob(descriptor):
            return archive.extractfile("blobs/" + descriptor["digest"].replace(":", "/"))
        (entry,) = json.load(archive.extractfile("index.json"))["manifests"]
        manifest = json.load(blob(entry))
        root.mkdir(parents=True)
        for layer in manifest["layers"]:
            subprocess.run(["tar", "-xpC", root], input=blob(layer).read(), check=True)
        return json.load(blob(manifest["config"]))["config"]


def by_kind(text):
    return {document["kind"]: document for document in yaml.safe_load_all(text) if document}
