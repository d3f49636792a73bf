"""Models that no fit gives, yet whose fields agree: random edits rarely get this far."""

import json

import numpy as np
import psycopg
import pytest
from support.specimens import fit_and_read, fits, load_specimens


@pytest.fixture
def fields(db):
    load_specimens(db)
    db.set(jit="off")
    return lambda kind: db.value(f"SELECT to_jsonb(({fits(db)[kind]}))")


def read(db, model):
    type_ = "sbl_classifier" if "classes" in model else "sbl_model"
    literal = psycopg.sql.quote(json.dumps(model))
    return fit_and_read(db, f"SELECT jsonb_populate_record(NULL::{type_}, {literal})")[1:]


def with_classes(model, count):
    """The first class of a softmax model, many times over."""
    size = count * (len(model["relevant"]) + 1)
    return model | {
        "classes": [f"c{i}" for i in range(count)],
        **{name: model[name][:1] * count for name in ("weights", "gamma", "intercept")},
        "covariance": np.eye(size).tolist(),
        "details": model["details"] | {"outputs": model["details"]["outputs"][:1] * count},
    }


def test_classes_up_to_the_limit(db, fields):
    outputs = read(db, with_classes(fields("softmax"), 5))
    assert any(output.startswith(('{"{0.2', '{"{0.1999')) for output in outputs)


def test_more_classes_than_the_limit(db, fields):
    assert set(read(db, with_classes(fields("softmax"), 257))) == {"22023"}


@pytest.mark.parametrize("kind", ["binary", "kernel binary", "softmax"])
def test_no_classes(db, fields, kind):
    assert set(read(db, fields(kind) | {"classes": []})) == {"22023"}
