import csv
import io
import json
from datetime import datetime, timedelta

import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.logs.reading import read_log
from nextstate.logs.tables import text_file

HEADER = ["time", "a.position", "b.position", "a.velocity", "b.velocity", "a.command", "b.command"]
TIME = np.arange(60) / 100
PHASE = TIME[:, None] * [1, 2] + 0.3
CLEAN = np.column_stack([TIME, np.sin(PHASE), [1, 2] * np.cos(PHASE), 2000 * np.cos(PHASE)])
ROWS = [[repr(value) for value in row] for row in CLEAN.tolist()]


def as_csv(header=HEADER, rows=ROWS, separator=","):
    return "".join(separator.join(row) + "\n" for row in [header, *rows])


def assert_clean(log, expected=CLEAN):
    found = np.column_stack([log.time, log.position, log.velocity, log.command])
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-13)


def with_time(title, cells):
    rows = [[cell, *row[1:]] for cell, row in zip(cells, ROWS, strict=True)]
    return as_csv([title, *HEADER[1:]], rows, ";")


@pytest.mark.parametrize("seed", range(150))
def test_any_way_of_saving_gives_the_clean_result(save, monkeypatch, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    monkeypatch.setattr(text_file, "_BLOCK", pick(1500, 1 << 20))
    monkeypatch.setattr(text_file, "MAX_TITLE_ROWS", 8)
    values = CLEAN.copy()
    values[rng.integers(60, size=pick(0, 3)), 6] = np.nan
    mark, missing, digits = pick(".", ","), pick("", "NaN", "N/A"), pick("r", ".17e", "+.17E")
    rows = [
        [missing if np.isnan(v) else (repr(v) if digits == "r" else format(v, digits)) for v in row]
        for row in values.tolist()
    ]
    rows = [[cell.replace(".", mark) for cell in row] for row in rows]
    header = [pick(str.lower, str.upper, str.title)(name) for name in HEADER]
    if pick(False, True):
        header, rows = [*header, "remark"], [[*row, pick("", 'a "b"; c', "é\nf")] for row in rows]
    table = [header, *rows]
    for _ in range(pick(0, 4)):
        table.insert(rng.integers(1, len(table)), pick([], [""] * len(header), header))
    table = pick([], [["Run 3, time and position"], []], [["time", "12:00"]]) + table
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=pick(",", ";", "\t", "|"),
        lineterminator=pick("\n", "\r\n"),
        quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    ).writerows(table)
    encoding = pick("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")
    assert_clean(read_log(save("log.csv", text.getvalue().encode(encoding))), values)


@pytest.mark.parametrize(
    "text",
    [
        "# " + as_csv(separator=" "),
        "sep=;\n" + as_csv(separator=" ; "),
        as_csv().replace("\n", ",\n"),
        as_csv().replace("\n", "\r"),
        as_csv().rstrip(),
        as_csv() + "0.6,0.1",
        as_csv() + "\nexported by the lab\n",
        as_csv() + "\0" * 100,
        as_csv(rows=ROWS[::-1]),
        as_csv(rows=[["s", "rad", "rad", "rad/s", "rad/s", "N m", "Nm"], *ROWS]),
        as_csv(["", *HEADER], [[str(i), *row] for i, row in enumerate(ROWS)]),
        as_csv(rows=[[f"{v:,.14f}" for v in row] for row in CLEAN], separator="\t"),
        as_csv().replace("-", "\u2212").replace("e\u2212", "e-"),
    ],
    ids=range(13),
)
def test_other_habits(save, text):
    assert_clean(read_log(save("log.txt", text)))


def dated(form, start=datetime(2026, 1, 31, 23, 59, 59, 700_000)):
    return [(start + timedelta(seconds=t)).strftime(form) for t in TIME]


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("Time (ms)", [str(10 * k) for k in range(60)]),
        ("time_us", [str(10_000 * k) for k in range(60)]),
        ("time [µs]", [f"{10_000 * k:,}" for k in range(60)]),
        ("time", [str(10 * k) for k in range(60)]),  # the velocities give the unit away
        ("timestamp", [str(10**7 * k) for k in range(60)]),
        ("time", dated("%Y-%m-%dT%H:%M:%S.%f+02:00")),
        ("time", dated("%d.%m.%Y %H:%M:%S,%f")),
        ("time", dated("%m/%d/%Y %I:%M:%S.%f %p", datetime(2026, 3, 4, 23, 59, 59, 700_000))),
        ("time", dated("%d/%m/%y %H:%M:%S.%f", datetime(2026, 3, 4, 23, 59, 59, 700_000))),
        ("time", dated("%H:%M:%S.%f")),
        ("time", dated("%M:%S.%f")),
    ],
)
def test_time_in_other_units_or_as_dates(save, title, cells):
    assert_clean(read_log(save("log.csv", with_time(title, cells))))


def test_a_time_unit_is_taken_from_the_date_or_the_robot_and_otherwise_asked_for(save, iiwa):
    def table(start):
        header = ["time", *(f"{joint}.position" for joint in iiwa.joints)]
        rows = [[str(start + 10 * k), *"1111111"] for k in range(9)]
        return save("log.csv", as_csv(header, rows))

    assert np.diff(read_log(table(1_760_000_000_000)).time) == pytest.approx(0.01, abs=1e-6)
    assert np.diff(read_log(table(0), iiwa).time) == pytest.approx(0.01)
    with pytest.raises(InputError, match=r"steps by 10.*'time \[ms\]'"):
        read_log(table(0))


def test_units_in_the_header_are_converted(save):
    log = read_log(save("log.csv", "time,a.position [°],a.velocity (rpm)\n0,180,60\n"))
    assert (log.position[0, 0], log.velocity[0, 0]) == pytest.approx((np.pi, 2 * np.pi))


@pytest.mark.parametrize("indexed", [False, True])
def test_plotjuggler_exports(save, indexed):
    fields = [(field, place) for field in ("position", "velocity") for place in (0, 1)]
    titles = [f"{f}[{i}]" if indexed else f"{'ab'[i]}/{f}" for f, i in fields]
    header = ["__time", *(f"/r/joint_states/{t}" for t in [*titles, "name[0]", "name[1]"])]
    header += [f"/r/forward_effort_controller/commands/data[{i}]" for i in (0, 1)]
    rows = []
    for row in ROWS:
        rows += [[*row[:5], "a", "b", "", ""], [str(float(row[0]) + 0.001), *[""] * 6, *row[5:]]]
    log = read_log(save("export.csv", as_csv(header, rows)))
    assert log.joints == ("a", "b")
    assert_clean(log)


def test_json_in_three_shapes(save):
    records = [dict(zip(HEADER, row, strict=True)) for row in CLEAN.tolist()]
    columns = dict(zip(HEADER, CLEAN.T.tolist(), strict=True))
    assert_clean(read_log(save("a.json", json.dumps({"kp": 3, "entries": records}))))
    assert_clean(read_log(save("b.json", json.dumps(columns, indent=1))))
    assert_clean(read_log(save("c.jsonl", "\n".join(map(json.dumps, records)) + '\n{"time": 0.')))


def test_the_robot_sets_the_order(save, iiwa):
    header = ["time", *(f"{name.upper()}.Position" for name in ("extra", *iiwa.joints[::-1]))]
    log = read_log(save("log.csv", as_csv(header, [list("097654321")])), iiwa)
    assert log.joints == iiwa.joints
    assert log.position.tolist() == [[1, 2, 3, 4, 5, 6, 7]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "time,a.position\n", "no rows"),
        ("a.csv", "time,q1\n0,1\n", r"no '<joint>\.position' column among 'time', 'q1'"),
        ("a.csv", "a.position,b.position\n0,1\n", "no 'time' column"),
        ("a.csv", "time,a.position\n0,1\n\n0.1,oops\n", r"line 4, column 'a\.position': 'oops'"),
        ("a.csv", "time,a.position\n0,1\n0.1,1_0\n", "'1_0' is not a number"),
        ("a.csv", "time,a.position\n0,0,1,5\n", "line 2: 4 cells.*Decimal commas"),
        ("a.csv", "time,a.position\n0,1\n0.1\n0.2,1\n", "line 3: 1 cells"),
        ("a.csv", "time;a.position\n0;0,5\n0,1;0.5\n", "line 3.*one kind of decimal mark"),
        ("a.csv", "time,a.position,a.position\n0,1,2\n", "2 columns named"),
        ("a.csv", "time,a.position [inch]\n0,1\n", "'inch' is no unit of position"),
        ("a.csv", "time,a.position,a.effort [A]\n0,1,1\n", "gain to torque"),
        ("a.csv", "time,a.position\n2026-13-45 10:00:00,1\n", "is not a time"),
        ("a.xlsx", b"PK\x03\x04\0\0", "spreadsheet"),
        ("a.csv", "time,a.position\n" + "1" * (3 << 20), "line longer than"),
        ("a.csv", "time" + ",a.position" * 20_001, "up to 20000"),
        ("a.json", "[" * 100_000, "nested deeper"),
        ("a.json", '[{"a":' + "[" * 70 + "]" * 70 + "}]", "nested deeper"),
        ("a.json", '{"a": 1,\n]', "line 2: not valid JSON"),
        ("a.json", "[1, 2]", "holds no records"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_message_names_the_file_and_the_cause(save, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_log(save(name, content))


@pytest.mark.parametrize("name", ["log.csv", "log.json"])
def test_mangled_tables_give_a_log_or_a_message(save, name):
    rng = np.random.default_rng(0)
    records = [dict(zip(HEADER, row, strict=True)) for row in CLEAN[:4].round(2).tolist()]
    clean = json.dumps(records) if "json" in name else as_csv(rows=CLEAN[:4].round(2).astype(str))
    outcomes = set()
    for _ in range(300):
        text = list(clean)
        for place in rng.integers(len(text), size=rng.integers(1, 5)):
            text[place] = rng.choice(["", *',;\t\n"[]{}:.-e#\0 9é'])
        try:
            log = read_log(save(name, "".join(text)))
            outcomes.add(log.position.shape == (len(log.time), len(log.joints)))
        except InputError as error:
            outcomes.add("refused" if name in str(error) else str(error))
    assert outcomes == {True, "refused"}
