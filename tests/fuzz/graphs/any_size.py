"""Convolutional networks whose height and width are symbolic, with inputs of several sizes."""

from dataclasses import replace

import numpy as np

from fuzz.graphs.choices import F32
from fuzz.graphs.onnx_images import ImageGraph


class AnySizeGraph(ImageGraph):
    """Windows are drawn to fit the first inputs. The others may break the model's conditions."""

    def start(self):
        choose = self.choose
        batch, channels = choose.pick(1, 1, 2), choose.image_channels()
        self.symbols = (choose.pick("batch", batch), channels, "height", "width")
        return self.fresh((batch, channels, choose.length(), choose.length()))

    def case(self):
        case = super().case()
        ((name, first),), random = case.inputs.items(), self.choose.random()
        height, width = first.shape[2:]
        # Steps of 12 keep most remainders, and so pass most conditions.
        sides = [random.integers(1, 24, 2), random.integers(1, 5, 2), (height + 12, width + 24)]
        others = (random.choice(first.ravel(), (*first.shape[:2], *each)) for each in sides)
        return replace(case, other_sizes=tuple({name: each} for each in others))

    def layers(self):
        layers = {self.conv: 12, self.transposed_conv: 2, self.pool: 4, self.resize: 4}
        return layers | {self.same: 4, self.skip: 3, self.normalize: 2}

    def axis(self, x):
        return self.CHANNEL_AXIS

    def partner(self, x):
        return self.rounded(self.g.Neg(x))

    def same(self, x):
        choose, channels = self.choose, self.shape(x)[1]
        kernel, strides = ([choose.pick(3, 1, 2, 5) for _ in range(2)] for _ in range(2))
        options = {"auto_pad": choose.pick("SAME_UPPER", "SAME_LOWER"), "strides": strides}
        if (kind := choose.pick("Conv", "Conv", "MaxPool", "AveragePool")) != "Conv":
            return getattr(self.g, kind)(x, kernel_shape=kernel, **options)
        weights = self.weights((choose.channels(), channels, *kernel), 0, 9 * channels)
        return self.g.Conv(self.rounded(x), self.real_weights(weights), **options)

    def skip(self, x):
        """Down and up again, as in a U-Net."""
        g, (*_, height, width) = self.g, self.shape(x)
        steps = [2 - size % 2 for size in (height, width)]
        down = g.MaxPool(x, kernel_shape=steps, strides=steps, ceil_mode=self.choose.one_in(2))
        if self.choose.one_in(3):
            up = g.Resize(down, None, None, g.Shape(x), mode=self.choose.pick("nearest", "linear"))
        else:
            up = g.Resize(down, None, F32.type([1, 1, *steps]))
        up = self.rounded(up)
        return g.Add(x, up) if self.choose.one_in(2) else g.Concat(up, x, axis=1)

    def resize(self, x):
        choose, image = self.choose, self.shape(x)[2:]
        factors = [choose.pick(2, 1, 3, 1.5, 0.5 if size > 1 else 4) for size in image]
        way = choose.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
        options = {"mode": choose.pick("nearest", "linear", "cubic")}
        options["coordinate_transformation_mode"] = way
        return self.g.Resize(x, None, F32.type([1, 1, *factors]), **options)

    def normalize(self, x):
        factor, shift = (self.choose.floats(self.shape(x)[1]) for _ in range(2))
        if self.choose.one_in(2):
            return self.g.Sub(x, self.rounded(self.g.ReduceMean(x, [2, 3])))
        return self.g.InstanceNormalization(x, factor, shift, epsilon=0.1)

    def move(self, x):
        g, choose, shape = self.g, self.choose, self.shape(x)
        axis = choose.pick(2, 3)
        match choose.pick("pad", "pad", "split", "join", "to space", "to depth"):
            case "pad":
                widths = [choose.below(min(3, shape[axis])) for _ in range(2)]
                mode = choose.pick("reflect", "edge", "constant", "wrap")
                return g.Pad(x, widths, None, [axis], mode=mode)
            case "split" if shape[axis] > 2:
                return choose.pick(*g.Split(x, axis=axis, num_outputs=2, outputs=2))
            case "to space" if shape[1] % 4 == 0:
                return g.DepthToSpace(x, blocksize=2, mode=choose.pick("DCR", "CRD"))
            case "to depth" if not np.any(np.remainder(shape[2:], 2)):
                return g.SpaceToDepth(x, blocksize=2)
        return g.Concat(x, self.partner(x), axis=axis)
