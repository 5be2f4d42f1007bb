"""Yield, stopping and threshold search, through the command."""

import pytest

NOISE = {"kind": "gaussian", "sigma": [0.05, 0.5]}


def test_yield_is_the_share_of_trials_within_the_bound(space):
    bound = {"metric": "loss", "at_most": 1.05, "relative": True}
    run = space.run(trials=40, perturb=[NOISE], bound=bound)
    limit = 1.05 * run.summary["clean"]["loss"]
    for point in run.summary["points"]:
        within = [row["loss"] <= limit for row in run.rows() if row["point"] == point["point"]]
        assert point["yield"]["mean"] == pytest.approx(sum(within) / 40)
        assert point["yield"]["interval"][0] < point["yield"]["interval"][1]
    assert "yield" in run.table


def test_stopping_gives_the_same_rows_on_any_number_of_streams(space, device):
    keys = {"trials": None, "perturb": [NOISE], "stop": {"width": 0.1}}
    one, many = (space.run(device=device, run={"streams": streams}, **keys) for streams in (1, 5))
    assert one.rows() == many.rows()
    for point in one.summary["points"]:
        low, high = point["metrics"]["top1"]["interval"]
        assert 0.05 < high - low <= 0.1


def test_search_brackets_what_a_full_sweep_shows(space):
    perturb = [{"kind": "gaussian", "sigma": {"from": 0.01, "to": 10, "points": 16, "log": True}}]
    keys = {"trials": 200, "perturb": perturb, "bound": {"at_least": 0.6, "relative": True}}
    search, sweep = space.run(search={"key": "sigma"}, **keys), space.run(**keys).summary
    (found,) = search.summary["search"]
    means = {
        point["values"]["sigma"]: point["metrics"]["top1"]["mean"] for point in sweep["points"]
    }
    assert means[found["keeps"]] > 0.6 * sweep["clean"]["top1"] > means[found["breaks"]]
    assert found["keeps"] < found["estimate"] < found["breaks"] < 7 * found["keeps"]
    assert len(search.rows()) < 16 * 200 / 3
    assert "Threshold of sigma" in search.table


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"stop": {"width": 0.1, "metric": "loss"}}, "has no upper limit"),
        ({"bound": {"metric": "perplexity", "at_most": 3}}, "task and data do not give"),
        ({"search": {"key": "sigma"}}, "needs a [bound]"),
        ({"search": {"key": "sigm"}, "bound": {"at_least": 0.5}}, "Did you mean 'sigma'?"),
    ],
)
def test_goals_that_cannot_be_served(space, keys, words):
    assert words in space.refusal(perturb=[NOISE], **keys)
