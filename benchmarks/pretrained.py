"""The float networks whose weights are downloaded."""

import transformers
from huggingface_hub import hf_hub_download
from networks import resnet
from safetensors.torch import load_file
from torch import Tensor, nn


def pretrained_resnet(name: str) -> nn.Module:
    """With timm's ImageNet weights."""
    network = resnet(name)
    weights = hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")
    network.load_state_dict(load_file(weights))
    return network.eval()


class Transformer(nn.Module):
    """A pretrained transformer that takes its inputs by position, and returns only its logits."""

    def __init__(self, task: str, repository: str) -> None:
        super().__init__()
        loader = getattr(transformers, f"AutoModelFor{task}")
        self.model = loader.from_pretrained(repository, attn_implementation="eager")
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(*inputs).logits
