import pytest

from embeddings.presets import PRESETS, resolve_settings
from embeddings.utils.errors import InputError


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_train_larger_graphs_for_fewer_epochs(preset):
    small_graph_settings = resolve_settings(5_000, 300, preset, {})
    large_graph_settings = resolve_settings(14_000_000, 300, preset, {})
    assert small_graph_settings.epochs > 3 * large_graph_settings.epochs


@pytest.mark.parametrize("preset", PRESETS)
def test_overrides_take_precedence_over_presets(preset):
    settings = resolve_settings(5_000, 300, preset, {"model": "TransH", "dim": 7, "epochs": 3})
    assert (settings.model, settings.dim, settings.epochs) == ("transh", 7, 3)


@pytest.mark.parametrize(
    ("preset", "overrides", "message"),
    [
        ("default", {"model": "transq"}, "Unknown model 'transq'. Did you mean trans"),
        ("fast", {}, "Unknown preset 'fast'. Choose from default, paper, best"),
        ("default", {"learning_rat": 1}, "Did you mean learning_rate"),
        ("default", {"dim": 0}, "dim = 0: Input should be greater than or equal to 1"),
        ("default", {"dim": "many"}, "dim = 'many'"),
        ("default", {"margin": float("nan")}, "margin = nan"),
        ("default", {"squared": True}, "Set norm = 2"),
        ("default", {"model": "rotate", "reciprocal": True}, "applies only to transe"),
        ("default", {"model": "rotate", "optimizer": "sgd"}, "Give learning_rate too"),
        ("paper", {"model": "rotate"}, "Use default or best"),
    ],
)
def test_resolve_settings_rejects_invalid_settings(preset, overrides, message):
    with pytest.raises(InputError, match=message):
        resolve_settings(100, 300, preset, overrides)


@pytest.mark.parametrize(("num_relations", "expected"), [(1, 3), (10, 4.5), (50, 6), (300, 7), (7000, 7)])
def test_margin_grows_with_the_number_of_relations(num_relations, expected):
    assert resolve_settings(100, num_relations, "default", {}).margin == expected


def test_sparse_graphs_are_validated_less_often():
    counts = [resolve_settings(100_000, 20, "default", {}, size).validations for size in (5_000, 40_000, 150_000)]
    assert counts[0] == 20 > counts[1] > counts[2] == 6
    assert resolve_settings(100_000, 20, "default", {"validations": 20}, 150_000).validations == 20
