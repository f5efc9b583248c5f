"""The orders in which simulators and robots list a description's joints."""

from collections.abc import Collection, Iterator, Sequence

from nextstate.policy.importers.facts import Facts
from nextstate.robot.description import urdf
from nextstate.robot.description.description import Description
from nextstate.robot.description.xml_reader import parse_xml

Order = tuple[list[str], str]  # joints, and where that order comes from

# The motors' order in Unitree's SDK, where it is not that of the descriptions. "" is a gap.
_QUADRUPED = [
    f"{leg}_{part}" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")
]
_H1 = [
    *(f"{side}_{part}" for side in ("right", "left") for part in ("hip_roll", "hip_pitch", "knee")),
    *("torso", "left_hip_yaw", "right_hip_yaw", "", "left_ankle", "right_ankle"),
    *(
        f"{side}_{part}"
        for side in ("right", "left")
        for part in ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow")
    ),
]
_LEG_MOTORS = 12  # both robots list their legs within so many


def sdk_order(description: Description) -> list[str]:
    """The joint of each of Unitree's motors, "" for one that is lacking; or none for others."""
    by_stem = {name.removesuffix("_joint"): name for name in description.joints}
    for sdk in (_QUADRUPED, _H1):
        if set(sdk[:_LEG_MOTORS]) - {"", "torso"} <= set(by_stem):
            return [by_stem.get(stem, "") for stem in sdk]
    return []


def in_robot_order(joints: Sequence[str], description: Description) -> list[str] | None:
    """The order of Unitree's SDK if it has all these joints, for an export that gives none."""
    order = [name for name in sdk_order(description) if name in joints]
    return order if len(order) == len(joints) else None


def numbered_orders(
    numbers: Sequence[int], description: Description, facts: Facts
) -> Iterator[Order]:
    """The joints that a list of motor numbers may stand for, the likeliest first."""
    orders = [
        (sdk_order(description), "Unitree's SDK"),
        (facts.actuated, "the description's actuators"),
        (list(description.joints), "the description"),
    ]
    for order, origin in orders:
        # A model with fewer joints than its SDK has motors leaves gaps in the numbers.
        indices = ranks(numbers) if len(order) == len(numbers) else numbers
        if max(indices) < len(order) and all(joints := [order[index] for index in indices]):
            yield joints, origin


def ranks(numbers: Sequence[int]) -> list[int]:
    """Each number's place among them."""
    return [sorted(numbers).index(number) for number in numbers]


def isaac_orders(description: Description, joints: Sequence[str]) -> list[Order]:
    """PhysX goes breadth first, each level in its parents' order.

    A link's children come as the USD file has them, and fixed joints count unless they were merged.
    """
    tree = urdf.Tree(parse_xml(description.urdf, description.path))
    orders = [
        (_breadth_first(tree, levels, by_name), f"breadth first, {siblings}{fixed}")
        for levels, fixed in ((joints, ""), (tree.joints, ", with fixed joints as levels"))
        for by_name, siblings in ((True, "siblings by name"), (False, "siblings as described"))
    ]
    orders.append((list(description.joints), "that of the description, as with Newton"))
    return distinct([([name for name in order if name in joints], why) for order, why in orders])


def distinct(orders: Sequence[Order]) -> list[Order]:
    """Each order once, with its first origin."""
    seen = [order for order, _ in orders]
    return [each for index, each in enumerate(orders) if each[0] not in seen[:index]]


def _breadth_first(tree: urdf.Tree, levels: Collection[str], by_name: bool) -> list[str]:
    """Links that other joints than ``levels`` hold are merged into their parents."""
    bodies, order = [tree.root], []
    for body in bodies:
        links, children = [body], []
        for joint in (joint for link in links for joint in tree.below[link]):
            if joint.attrib["name"] in levels:
                children.append(joint.attrib["name"])
            else:
                links.append(urdf.end(joint, "child"))
        children = sorted(children) if by_name else children
        order += children
        bodies += [urdf.end(tree.joints[name], "child") for name in children]
    return order
