"""The reference says what the code does. A failure says what to add, and where."""

import inspect
import re
import runpy
from typing import get_args

import pytest
from doc_tools import DOCS, ROOT, assert_in_step, code_spans, first_column, prose, rows, section

import nextstate
from nextstate.core.schema import Schema
from nextstate.logs.mapping import LogMapping
from nextstate.policy.learned.terms import TERMS
from nextstate.robot.robot import shipped_robots
from nextstate.runtime.ros_support import ros_unavailable_reason
from nextstate.sim.gaps.effects import AnyEffect
from nextstate_benchmarks.suites import suite_names

needs_ros = pytest.mark.skipif(bool(ros_unavailable_reason()), reason="ROS 2 is not installed")


def test_the_generated_tables_are_up_to_date():
    page = runpy.run_path(str(DOCS / "make_reference.py"))["render"]()
    assert page == (DOCS / "reference.md").read_text(), "run docs/make_reference.py"


def test_every_suite_is_listed():
    assert_in_step(first_column("benchmarks.md", "Suites"), suite_names(), "benchmarks.md, Suites")


def test_every_shipped_robot_is_listed():
    listed = first_column("reference.md", "Shipped robots")
    assert_in_step(listed, shipped_robots(), "reference.md, Shipped robots")


def test_every_variable_is_listed():
    sources = [ROOT / "run", *ROOT.glob("docker/*.sh"), *ROOT.glob("bootstrap/*.py")]
    sources += ROOT.glob("src/*/nextstate*/**/*.py")
    used = {name for file in sources for name in re.findall(r"NEXTSTATE_\w+", file.read_text())}
    listed = {name for name in first_column("reference.md", "Variables") if "NEXTSTATE" in name}
    assert_in_step(listed, used, "reference.md, Variables")


def test_the_python_api_is_listed_with_its_signatures():
    actual = []
    for name in nextstate.__all__:
        if inspect.isfunction(value := getattr(nextstate, name)):
            signature = inspect.signature(value)
            bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
            name += str(inspect.Signature(bare))
        actual.append(name)
    assert_in_step(first_column("api.md", "Names"), actual, "api.md, Names")


def schemas_in(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, Schema):
        return [annotation]
    return [schema for inner in get_args(annotation) for schema in schemas_in(inner)]


def words_of(annotation):
    """Every field's name at any depth, and the kinds that choose between schemas."""
    for schema in schemas_in(annotation):
        for name, field in schema.model_fields.items():
            yield field.default if name == "kind" and isinstance(field.default, str) else name
            yield from words_of(field.annotation)


def recipe():
    return pytest.importorskip("nextstate.rl.recipe", reason="the extra rl is missing").Recipe


@pytest.mark.parametrize(
    ("pages", "schema"),
    [
        ("reality-gaps.md", lambda: AnyEffect),
        ("logs.md", lambda: LogMapping),
        ("training.md adapting.md", recipe),
    ],
)
def test_every_field_of_a_file_is_on_its_page(pages, schema):
    spans = [span for page in pages.split() for span in code_spans(prose(DOCS / page))]
    text = "".join((DOCS / page).read_text() for page in pages.split())
    spans += re.findall(r"^```yaml(.*?)^```", text, re.DOTALL | re.MULTILINE)
    mentioned = {word for span in spans for word in re.findall(r"\w+", span)}
    fields = set(words_of(schema())) - {"format_version"}
    assert_in_step(mentioned & fields, fields, f"{pages}, in backticks or in a YAML example")


def test_every_observation_term_is_listed_once():
    text = section("policies.md", "The observation spec")
    listed = [name for row in rows(text[text.index("| term |") :]) for name in code_spans(row[0])]
    assert_in_step(listed, TERMS, "policies.md, the table of terms")
    assert sorted(listed) == sorted(TERMS)


@needs_ros
def test_every_launch_argument_is_listed():
    from nextstate_bringup.plan import OF_LAUNCH_FILE

    actual = {name for defaults in OF_LAUNCH_FILE.values() for name in defaults}
    assert_in_step(first_column("ros.md", "Arguments"), actual, "ros.md, Arguments")


@needs_ros
def test_every_node_is_listed_with_its_parameters():
    from nextstate_bringup import graph

    actual = []
    for spec in (graph.BRIDGE, graph.CAMERAS, graph.ENCODER, *graph.LAYOUTS["separate"]):
        actual.append(f"{spec.executable} in {spec.package}")
        actual += [f"{spec.executable}'s parameter {name}" for name in spec.parameters]
    listed = []
    for executable, package, _, parameters in rows(section("ros.md", "Nodes")):
        if (executable := executable.strip("`")).endswith("_node"):
            listed.append(f"{executable} in {package.strip('`')}")
            listed += [f"{executable}'s parameter {name}" for name in code_spans(parameters)]
    assert_in_step(listed, actual, "ros.md, Nodes")


@needs_ros
def test_every_topic_is_listed_with_its_type():
    from nextstate_ros import topics

    text = section("ros.md", "Topics")
    types = {row[0].strip("`"): code_spans(row[1]) for row in rows(text)}
    internal = code_spans(text[text.index("These are internal") :])
    for topic in vars(topics).values():
        if isinstance(topic, topics.Topic) and topic.name not in internal:
            kind = f"{topic.type.__module__.split('.')[0]}/{topic.type.__name__}"
            assert kind in types.get(topic.name, ()), (
                f"In docs/ros.md, Topics, add: | `{topic.name}` | `{kind}` |, or call it internal"
            )
