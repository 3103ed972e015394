"""Triggers, and the look-ahead that lets the loop skip asking them."""

import hypothesis
import pytest
from hypothesis import strategies as st

from hooks import After, Every, Moment
from hooks.triggers import EveryBatches, FirstStep, StepAfterEvery, horizon

counts = st.integers(1, 12)
simple = st.one_of(
    *(
        counts.map(lambda n, k=kind, u=unit: k(**{u: n}))
        for kind in (Every, After)
        for unit in ("steps", "seconds", "epochs")
    ),
    counts.map(StepAfterEvery),
    counts.map(EveryBatches),
    st.just(FirstStep()),
)
triggers = st.recursive(
    simple,
    lambda inner: st.tuples(inner, inner).flatmap(
        lambda p: st.sampled_from([p[0] | p[1], p[0] & p[1]])
    ),
    max_leaves=4,
)
strides = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), max_size=40)


def moments(moves):
    now = Moment(0, 0, 0.0, 0)
    for steps, seconds in moves:
        now = Moment(now.step + steps, 0, now.seconds + seconds, now.batches + 1)
        yield now


def firings(trigger, moves):
    last, fired = Moment(0, 0, 0.0, 0), []
    for now in moments(moves):
        if trigger.due(last, now):
            last = now
            fired.append(now)
    return fired


@hypothesis.given(counts, strides)
def test_every_fires_at_the_first_step_past_each_boundary_even_when_steps_are_skipped(n, moves):
    steps = [now.step for now in moments(moves)]
    boundaries = range(n, max(steps, default=0) + 1, n)
    expected = sorted({min(step for step in steps if step >= b) for b in boundaries})
    assert [now.step for now in firings(Every(steps=n), moves)] == expected


@hypothesis.settings(max_examples=300)
@hypothesis.given(triggers, strides)
def test_looking_ahead_never_changes_when_a_trigger_fires(trigger, moves):
    last, fired = Moment(0, 0, 0.0, 0), []
    until = horizon(trigger, last, last)
    for now in moments(moves):
        if now.step < until.step and now.seconds < until.seconds and now.batches < until.batches:
            continue
        if trigger.due(last, now):
            last = now
            fired.append(now)
        until = horizon(trigger, last, now)
    assert fired == firings(trigger, moves)


def test_triggers_combine():
    moves = [(1, 1)] * 12
    assert [m.step for m in firings(Every(steps=5) | Every(steps=4), moves)] == [4, 5, 8, 10, 12]
    assert [m.step for m in firings(Every(steps=2) & Every(seconds=5), moves)] == [5, 10]
    assert [m.step for m in firings(Every(steps=3) & After(steps=6), moves)] == [6, 9, 12]


@pytest.mark.parametrize(
    "given", [{}, {"steps": 1, "epochs": 1}, {"steps": 0}, {"steps": 1.5}, {"seconds": "1"}]
)
def test_a_wrong_trigger_names_its_field(given):
    with pytest.raises(ValueError, match=next(iter(given), "exactly one")):
        Every(**given)
