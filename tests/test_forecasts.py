"""Forecasts: reading a series, splitting it by time, solving, and continuing it."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from support import ebl, load, write

import eblcli
from eblcli.data.selection import Selection, Skips
from eblcli.data.series.clock import spelt
from eblcli.data.series.reading import read_series
from eblcli.errors import InputError
from eblcli.tasks.forecast.solving import Moments, solved

NAN = np.nan


def read(text, **keys):
    return read_series(write(text, "series.csv"), Selection(**keys), None, Skips(False))


def hourly(values, name="series.csv", heading="date,a,b"):
    rows = (
        f"{datetime(2024, 1, 1) + timedelta(hours=hour)},{','.join(map(str, row))}" for hour, row in enumerate(values)
    )
    return write("\n".join([heading, *rows]).replace("nan", ""), name)


def rhythms(steps, seed=0):
    noise, day = np.random.default_rng(seed).normal(size=(steps, 2)), np.sin(np.arange(steps) * 2 * np.pi / 24)
    return np.c_[day + 0.3 * noise[:, 0], 1e9 + 100 * day + 20 * noise[:, 1]]


@pytest.mark.parametrize(
    ("times", "following", "season"),
    [
        ("2024-01-30 22:00|2024-01-30 23:00|2024-01-31 00:00", ["2024-01-31T01:00:00", "2024-01-31T02:00:00"], 24),
        ("01/11/2023|01/12/2023|01/01/2024", ["2024-02-01", "2024-03-01"], 12),
        ("1/12/24|1/13/24|1/14/24", ["2024-01-15", "2024-01-16"], 7),
        ("31.10.2023|30.11.2023|31.12.2023", ["2024-01-31", "2024-02-29"], 12),
        ("Oct-23|Nov-23|Dec-23", ["2024-01-01", "2024-02-01"], 12),
        ("2023 Q2|2023 Q3|2023 Q4", ["2024-01-01", "2024-04-01"], 4),
        ("2024-01-01|2024-01-08|2024-01-15", ["2024-01-22", "2024-01-29"], 52),
        ("20240101|20240102|20240103", ["2024-01-04", "2024-01-05"], 7),
        ("1704067200|1704068101|1704069000", ["2024-01-01T00:45:00", "2024-01-01T01:00:00"], 96),
        ("202311|202312|202401", ["2024-02-01", "2024-03-01"], 12),
        ("2024-01-01|2024-01-31|2024-03-01|2024-03-31|2024-04-30", ["2024-05-30", "2024-06-29"], 12),
        ("2024-03-01 00:00+01:00|2024-04-01 00:00+02:00|2024-05-01 00:00+02:00", ["2024-06-01", "2024-07-01"], 12),
        ("2024-03-31 01:00+01:00|2024-03-31 03:00+02:00", ["2024-03-31T02:00:00", "2024-03-31T03:00:00"], 24),
        ("2024-01-01 23:00|2024-01-01 24:00|2024-01-02 01:00", ["2024-01-02T02:00:00", "2024-01-02T03:00:00"], 24),
        ("23:58|23:59|00:00", ["1970-01-02T00:01:00", "1970-01-02T00:02:00"], 1440),
        (
            "|".join(map(str, np.busday_offset("2024-01-01", range(17), weekmask="1111110"))),
            ["2024-01-20", "2024-01-22"],
            6,
        ),
        ("2021|2022|2023", [2024, 2025], None),
        ("|".join(map(str, np.busday_offset("2024-01-01", np.arange(19)))), ["2024-01-26", "2024-01-29"], 5),
    ],
)
def test_times_are_continued_in_their_own_steps(times, following, season):
    series = read("time,a\n" + "\n".join(f"{time},1" for time in times.split("|")))
    assert not np.isnan(series.values).any() and series.layout.clock.season == season
    assert spelt(series.times(len(series.values) + np.arange(2))) == following


@pytest.mark.parametrize(
    ("text", "following"),
    [
        ("Year,Month,a\n2023,Nov,1\n2023,Dec,2\n2024,Jan,3", "2024-02-01"),
        ("a,month,year\n1,11,2023\n2,12,2023\n3,1,2024", "2024-02-01"),
        ("date,hour,a\n2024-01-01,22,1\n2024-01-01,23,2\n2024-01-02,0,3", "2024-01-02T01:00:00"),
        ("Time;Date;a\n23:00;13.01.2024;1\n23:30;13.01.2024;2\n00:00;14.01.2024;3", "2024-01-14T00:30:00"),
        ("date,duration,a\n2024-01-01,7:32,1\n2024-01-02,6:10,2\n2024-01-03,9:45,3", "2024-01-04"),
        ("date,a\n45292,1\n45293,2\n45294,3", "2024-01-04"),
        ("a\n1\n2\n3", 4),
    ],
)
def test_times_in_several_columns_or_none(text, following):
    series = read(text)
    assert series.values.tolist() == [[1], [2], [3]] and spelt(series.times(np.array([3]))) == [following]


def test_gaps_repeats_and_disorder(caplog):
    rows = [
        "Sales",
        "day;a;note",
        "05.01.2024;5,5;x",
        "01.01.2024;1;",
        "02.01.2024;2;",
        "02.01.2024;2;",
        "",
        "04.01.2024;3;",
    ]
    series = read("\n".join([*rows, "04.01.2024;5;", "Total;18,5;", "06.01.2024;;"]))
    np.testing.assert_array_equal(series.values[:, 0], [1, 2, NAN, 4, 5.5])
    np.testing.assert_array_equal(series.filled()[:, 0], [1, 2, 2, 4, 5.5])
    assert "1 rows have the time of another" in caplog.text and "'Total' is no time" in caplog.text


def test_several_series_in_one_column_are_named_and_read_with_group():
    text = "date,shop,sales\n" + "\n".join(
        f"2024-01-0{day},{shop},{day + k}" for day in range(1, 6) for k, shop in enumerate("AB")
    )
    with pytest.raises(InputError, match="group=NAME"):
        read(text)
    series = read(text, group="shop")
    assert series.layout.names == ["A: sales", "B: sales"] and series.values[-1].tolist() == [5, 6]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("time,a\n0,1\n1,1\n2.5,1\n3.5,1\n9.1,1", "line 4: a forecast needs regular times"),
        ("time,a\n1,1\n2,1\n3,1\n4,1\n9000000000,1", "line 6: a forecast needs regular times"),
        ("time,a\n1,1\n2,1\n3,1O", "line 4: '1O'"),
        ("time,a\n2024-01-09,1\n" + "".join(f"2023-01-{day},1\n" for day in range(10, 31)), "line 2: .* step of 1 day"),
    ],
)
def test_what_is_no_series_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        read(text)


def test_labels_stay_in_their_part_of_time_and_follow_their_history():
    hourly(np.arange(240.0).reshape(2, -1).T)
    dataset = load("series.csv", horizon=3, history=5, rows=100, validation=20, test=0.1)
    for (first, end), split in zip([(5, 70), (70, 90), (90, 100)], dataset.splits.values(), strict=True):
        windows = np.c_[split.inputs[:, 0, 0], split.targets[:, ::2]]
        np.testing.assert_array_equal(windows, np.arange(first, end - 2)[:, None] + np.arange(-5, 3))


def test_the_solution_is_a_ridge_regression():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(200, 6)), random.normal(size=(200, 2)) / 10
    weight, _ = solved(Moments.of([(x, y + x.mean(1, keepdims=True))], steadied=False), None, None, 0.5)
    centred, roots = x - x.mean(1, keepdims=True), np.sqrt(np.arange(6, 0, -1) / 3.5)
    expected = Ridge(0.5 * 200 * centred.var(), fit_intercept=False).fit(centred / roots, y).coef_ / roots
    np.testing.assert_allclose(weight, expected, atol=1e-9)


def test_from_a_table_to_a_forecast():
    values = rhythms(2000)
    values[1900:1910, 0] = NAN
    assert ebl("new", "--data", hourly(values), "test=400").records[0]["template"] == "forecast"
    ebl("train", "net.yaml")
    (score,) = ebl("eval", "runs/net").records

    model, scale = eblcli.load("runs/net"), values[:1200].std(0)
    history = model.input_shape[2]
    test = load("series.csv", task="forecast", test=400).splits["test"]
    found = model.predict(test.inputs[:, :, 0] + np.array(model._core.net.input.offsets)[:, None])
    truth = np.array([values[start : start + 24] for start in range(1600, 1977)])
    errors = found.output.reshape(truth.shape) - truth
    assert score["mae"] == pytest.approx(np.nanmean(np.abs(errors)), 1e-4)
    assert score["scaled_mse"] == pytest.approx(np.nanmean((errors / scale) ** 2), 0.02)
    floor = np.mean((np.array([0.3, 20]) / scale) ** 2)
    assert floor * 0.9 < score["scaled_mse"] < floor * 1.3 and score["baseline"] == pytest.approx(2 * floor, 0.2)
    assert 0.86 < score["coverage"] < 0.96 and history >= 48

    steps = ebl("predict", "runs/net", "series.csv").records
    assert len(steps) == 24 and steps[0]["time"] == "2024-03-24T08:00:00"
    day = np.sin(np.arange(2000, 2024) * 2 * np.pi / 24)
    np.testing.assert_allclose([step["output"][1] for step in steps], 1e9 + 100 * day, atol=30, rtol=0)
    assert all(step["low"][0] < level < step["high"][0] for step, level in zip(steps, day, strict=True))
    assert len(ebl("predict", "runs/net", "series.csv", "--format", "csv").stdout.splitlines()) == 1 + 48
    ebl("show", "runs/net", "--out", "report.html")
    assert "The forecast" in Path("report.html").read_text("utf-8")

    assert ebl("eval", "runs/net", "--data", hourly(values[:1800] + 0.01, "part.csv")).records[0]["samples"] == 177
    assert "goes no further" in ebl("eval", "runs/net", "--data", hourly(values[:900], "old.csv"), status=2).stderr
    assert ebl("eval", "runs/net", "--data", "part.csv", "--new-data").records[0]["samples"] == 1800 - history - 23
    assert "forecasts from" in ebl("predict", "runs/net", hourly(values[:9], "few.csv"), status=2).stderr

    values[1600:] *= 2
    hourly(values)
    ebl("train", "net.yaml", "--out", "other")
    np.testing.assert_array_equal(
        eblcli.load("other").predict(test.inputs[:9, :, 0]).high, model.predict(test.inputs[:9, :, 0]).high
    )


def test_any_net_can_forecast():
    ebl("train", "forecast", "layers=[full: 32, tanh, full]", "data.task=forecast", "train.epochs=8", "--out", "run")
    (score,) = ebl("eval", "run").records
    assert score["scaled_mse"] < 2 * score["baseline"] and 0.85 < score["coverage"] < 0.97
    ebl("show", "run", "--out", "report.html")
    assert "The forecast" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("heading", "keys", "template"),
    [
        ("date,a,b", ["target=a"], "table"),
        ("date,a,target", [], "table"),
        ("date,a,b", ["target=a", "horizon=5"], "forecast"),
    ],
)
def test_a_target_among_other_columns_is_forecast_only_if_asked(heading, keys, template):
    assert ebl("new", "--data", hourly(rhythms(100), heading=heading), *keys).records[0]["template"] == template
