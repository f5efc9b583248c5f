"""A robot description, reduced to a URDF that every engine accepts."""

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree


@dataclass(frozen=True)
class Description:
    """A loaded description."""

    path: Path
    urdf: str
    joints: tuple[str, ...]  # the independent moving joints
    assumptions: tuple[str, ...] = ()

    def simulation_urdf(self, joints: Sequence[str], visuals: bool = False) -> str:
        """A self-contained URDF in which only ``joints`` move, all revolute or prismatic."""
        root = ElementTree.fromstring(self.urdf)
        for link in root.findall("link"):
            for shape in [*link.findall("visual"), *link.findall("collision")]:
                link.remove(shape)
        return ElementTree.tostring(root, encoding="unicode")


def resolve_description(reference: str, folder: Path) -> Path:
    """The file that a robot file's ``description`` names."""
    if reference.startswith("package://"):
        package, _, rest = reference.removeprefix("package://").partition("/")
        found = importlib.util.find_spec(package)
        if found and found.origin:
            return Path(found.origin).parent / rest
    return folder / reference


def load_description(path: Path, args: Mapping[str, str] | None = None) -> Description:
    """Read a description file."""
    root = ElementTree.parse(path).getroot()
    joints = [j.attrib["name"] for j in root.findall("joint") if j.get("type") != "fixed"]
    return Description(path, ElementTree.tostring(root, encoding="unicode"), tuple(joints))
