import copy

import pytest
import torch
from torch import nn

from kg_pipeline.text_models.stored_names import register_stored_names
from kg_pipeline.text_models.weights import load_weights, save_weights


class Block(nn.Module):
    def __init__(self, first_name, second_name, scale_name):
        super().__init__()
        self.add_module(first_name, nn.Linear(2, 3))
        self.add_module(second_name, nn.Linear(3, 1))
        self.register_parameter(scale_name, nn.Parameter(torch.rand(())))
        self.register_buffer("encoder_mask", torch.rand(2))  # has a renamed attribute as its prefix


class DerivedBlock(Block):
    pass


STORED_NAMES = {
    Block: {"encoder": "decoder", "decoder": "output", "scale": "gain"},
    DerivedBlock: {"scale": "temperature"},
    nn.ModuleDict: {"layers": "stack"},
}


def build_original_model():
    blocks = [Block("decoder", "output", "gain"), DerivedBlock("decoder", "output", "temperature")]
    return nn.ModuleDict({"encoder": nn.Linear(1, 1), "stack": nn.ModuleList(blocks)})


def build_renamed_model():
    blocks = [Block("encoder", "decoder", "scale"), DerivedBlock("encoder", "decoder", "scale")]
    model = nn.ModuleDict({"encoder": nn.Linear(1, 1), "layers": nn.ModuleList(blocks)})
    register_stored_names(model, STORED_NAMES)
    return model


@pytest.mark.parametrize("build_model", [build_renamed_model, lambda: copy.deepcopy(build_renamed_model())])
def test_renamed_model_loads_and_saves_original_bytes(build_model, tmp_path):
    original_model = build_original_model()
    renamed_model = build_model()
    save_weights(original_model, tmp_path / "original")
    load_weights(renamed_model, tmp_path / "original")
    torch.testing.assert_close(list(renamed_model.parameters()), list(original_model.parameters()), rtol=0, atol=0)
    save_weights(renamed_model, tmp_path / "renamed")
    assert (tmp_path / "renamed").read_bytes() == (tmp_path / "original").read_bytes()


def test_load_state_dict_does_not_modify_its_argument():
    state_dict = build_original_model().state_dict()
    expected_keys = list(state_dict)
    build_renamed_model().load_state_dict(state_dict)
    assert list(state_dict) == expected_keys
