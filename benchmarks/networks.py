"""The float networks that the benchmark quantizes."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ResidualBlock(nn.Module):
    """A basic or bottleneck block, with timm's parameter names."""

    def __init__(self, channels: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.out_channels = 4 * width if bottleneck else width
        if bottleneck:
            layers = [(channels, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        else:
            layers = [(channels, width, 3, stride), (width, width, 3, 1)]
        self.depth = len(layers)
        for number, (inputs, outputs, kernel, step) in enumerate(layers, 1):
            conv = nn.Conv2d(inputs, outputs, kernel, step, kernel // 2, bias=False)
            self.add_module(f"conv{number}", conv)
            self.add_module(f"bn{number}", nn.BatchNorm2d(outputs))
        self.downsample = nn.Sequential()
        if stride != 1 or channels != self.out_channels:
            self.downsample.append(nn.Conv2d(channels, self.out_channels, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(self.out_channels))

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for number in range(1, self.depth + 1):
            y = self.get_submodule(f"bn{number}")(self.get_submodule(f"conv{number}")(y))
            y = functional.relu(y + self.downsample(x) if number == self.depth else y)
        return y


class ResNet(nn.Module):
    def __init__(self, depths: list[int], bottleneck: bool) -> None:
        super().__init__()
        channels = 64
        self.conv1 = nn.Conv2d(3, channels, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        for stage, depth in enumerate(depths):
            blocks = nn.Sequential()
            for index in range(depth):
                stride = 2 if stage and not index else 1
                block = ResidualBlock(channels, 64 << stage, stride, bottleneck)
                blocks.append(block)
                channels = block.out_channels
            self.add_module(f"layer{stage + 1}", blocks)
        self.fc = nn.Linear(channels, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(functional.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        for stage in range(1, 5):
            x = self.get_submodule(f"layer{stage}")(x)
        return self.fc(functional.adaptive_avg_pool2d(x, 1).flatten(1))


def resnet(name: str) -> nn.Module:
    return ResNet([3, 4, 6, 3], True) if name == "resnet50" else ResNet([2, 2, 2, 2], False)


class _EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norms = heads, nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        (*inward, outward), normal = self.projections, self.norms[0](x)
        shape = *x.shape[:2], self.heads, -1
        queries, keys, values = (each(normal).view(shape).transpose(1, 2) for each in inward)
        if torch.onnx.is_in_onnx_export():  # as transformers spells it
            mixed = (queries @ keys.transpose(2, 3) * queries.shape[3] ** -0.5).softmax(3) @ values
        else:
            mixed = functional.scaled_dot_product_attention(queries, keys, values)
        x = x + outward(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norms[1](x))


class VisionTransformer(nn.Module):
    """ViT-Base, for images of 224 x 224."""

    def __init__(self, width: int = 768, layers: int = 12) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, 16)
        self.token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.zeros(1, 197, width))
        self.layers = nn.Sequential(*(_EncoderLayer(width, width // 64) for _ in range(layers)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 1000)

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(images.shape[0], -1, -1), patches], 1) + self.positions
        return self.head(self.norm(self.layers(x))[:, 0])


def _conv_norm(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, momentum=None))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self.layers = nn.Sequential()
        if expansion > 1:
            self.layers.extend([_conv_norm(inputs, wide, 1), nn.ReLU6()])
        self.layers.extend([_conv_norm(wide, wide, 3, stride, groups=wide), nn.ReLU6()])
        self.layers.append(_conv_norm(wide, outputs, 1))
        self.has_shortcut = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x) if self.has_shortcut else self.layers(x)


def mobilenet_v2() -> nn.Module:
    network, channels = nn.Sequential(_conv_norm(3, 32, 3, 2), nn.ReLU6()), 32
    # The output channels, the blocks and the first block's stride.
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (outputs, blocks, stride) in enumerate(stages):
        for block in range(blocks):
            network.append(
                InvertedResidual(channels, outputs, 1 if block else stride, 6 if stage else 1)
            )
            channels = outputs
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)]
    return network.extend([_conv_norm(channels, 1280, 1), nn.ReLU6(), *head])


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(_conv_norm(*pair, 3) for pair in ((3, 32), (32, 64), (64, 128)))
        self.up = nn.ModuleList(
            [nn.ConvTranspose2d(128, 64, 2, 2), nn.ConvTranspose2d(64, 32, 3, 2, 1, 1)]
        )
        self.merge = nn.ModuleList(_conv_norm(2 * width, width, 3) for width in (64, 32))
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [functional.leaky_relu(self.down[0](x), 0.1)]
        for down in self.down[1:]:
            skips.append(functional.leaky_relu(down(functional.max_pool2d(skips[-1], 2)), 0.1))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = functional.relu(merge(torch.cat([up(x), skips.pop()], 1)))
        return torch.sigmoid(self.head(x))


def _conv_silu(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    return nn.Sequential(_conv_norm(inputs, outputs, kernel, stride), nn.SiLU())


class PartialStage(nn.Module):
    """Only half of its channels take the residual blocks. It joins what each of those gives."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = _conv_silu(inputs, outputs), _conv_silu((2 + depth) * half, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(*(_conv_silu(half, half, 3) for _ in range(2))) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        kept = [*self.first(x).chunk(2, 1)]
        for block in self.blocks:
            kept.append(kept[-1] + block(kept[-1]))
        return self.last(torch.cat(kept, 1))


class Detector(nn.Module):
    """In the manner of the small YOLOs: 80 classes, and a box's sides as distributions."""

    BINS, CLASSES = 16, 80

    def __init__(self) -> None:
        super().__init__()
        stages = [(16, 32, 1), (32, 64, 2), (64, 128, 2), (128, 256, 1)]
        self.stem = _conv_silu(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_conv_silu(inputs, outputs, 3, 2), PartialStage(outputs, outputs, depth))
            for inputs, outputs, depth in stages
        )
        self.narrow, self.pooled = _conv_silu(256, 128), _conv_silu(512, 256)
        self.neck = nn.ModuleList([PartialStage(384, 128), PartialStage(192, 64)])
        outputs = 4 * self.BINS + self.CLASSES
        self.heads = nn.ModuleList(
            nn.Sequential(_conv_silu(n, 64, 3), _conv_silu(64, 64, 3), nn.Conv2d(64, outputs, 1))
            for n in (256, 128, 64)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        pyramid = [self.stem(x)]
        for stage in self.stages:
            pyramid.append(stage(pyramid[-1]))
        pools = [self.narrow(pyramid.pop())]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        levels = [self.pooled(torch.cat(pools, 1))]
        for merge in self.neck:
            larger = functional.interpolate(levels[-1], scale_factor=2.0)
            levels.append(merge(torch.cat([larger, pyramid.pop()], 1)))
        found = map(self._decode, self.heads, levels, (32, 16, 8))
        scores, boxes = (torch.cat(each, 2) for each in zip(*found, strict=True))
        return scores, boxes

    def _decode(self, head: nn.Module, level: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        ys, xs = torch.meshgrid(*(torch.arange(n) + 0.5 for n in level.shape[2:]), indexing="ij")
        centres = torch.stack([xs, ys]).flatten(1)
        bins, classes = head(level).flatten(2).split([4 * self.BINS, self.CLASSES], 1)
        odds = bins.reshape(len(level), 4, self.BINS, -1).softmax(2)
        before, after = (odds * torch.arange(self.BINS)[:, None]).sum(2).chunk(2, 1)
        return classes.sigmoid(), torch.cat([centres - before, centres + after], 1) * stride


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.tags = nn.Embedding(5000, 128), nn.Linear(512, 17)
        self.lstm = nn.LSTM(128, 256, num_layers=2, batch_first=True, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:
        states, _ = self.lstm(self.words(x))
        return self.tags(states)


class TextReader(nn.Module):
    """Convolutions pool a line of 32 pixels' height to one row, along which an LSTM reads."""

    def __init__(self) -> None:
        super().__init__()
        self.features, channels = nn.Sequential(), 3
        for width, pool in (32, (2, 2)), (64, (2, 2)), (128, (2, 1)), (128, (4, 1)):
            self.features.extend([_conv_norm(channels, width, 3), nn.ReLU(), nn.MaxPool2d(pool)])
            channels = width
        self.lstm = nn.LSTM(128, 128, num_layers=2, batch_first=True, bidirectional=True)
        self.letters = nn.Linear(256, 37)

    def forward(self, x: Tensor) -> Tensor:
        states, _ = self.lstm(self.features(x).squeeze(2).transpose(1, 2))
        return self.letters(states)


def seeded(network: nn.Module, images: Tensor) -> nn.Module:
    """Random weights, with batch-norm statistics from real images. It serves for timing only."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if parameter.ndim > 1:
                nn.init.kaiming_normal_(parameter, generator=generator)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)
        network(images)
    return network.eval()
