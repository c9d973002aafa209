"""`qnnc.Decoder`."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from qnnc.errors import ModelError
from qnnc.generation.folder import Folder
from qnnc.generation.sampling import Sampler, check_count
from qnnc.generation.sequence import Sequence
from qnnc.generation.text import Prompt, Text
from qnnc.loader import load
from qnnc.runtime.files import StrPath


class Decoder:
    """A language model. Any number of sequences and texts may share one, and run at once."""

    def __init__(
        self,
        folder: StrPath,
        *,
        threads: int | None = None,
        target: str | None = None,
        quantize_activations: bool = False,
    ) -> None:
        """Compile the decoder in a folder that onnxruntime-genai or Optimum wrote.

        Args:
            folder: or the path of one graph in it, which may be a `.qnnc` file.
            threads: by default, one for each CPU that this process may use.
            target: `host` by default.
            quantize_activations: as for `qnnc.compile`.
        """
        found = Folder(folder)
        self._text = Text(found)
        self.context = found.context
        """The most tokens that a sequence may have, or None if the folder does not say."""
        if found.graph.suffix != ".qnnc":
            from qnnc.compiler import compile  # here, so that a saved model needs no compiler

            self.model = compile(
                found.graph,
                target=target,
                threads=threads,
                quantize_activations=quantize_activations,
                last_logits=found.graph.suffix != ".mlir",  # whose text may be past the qnn stage
            )
        elif target is None and not quantize_activations:
            self.model = load(found.graph, threads=threads)
        else:
            option = "a target" if target else "quantize_activations"
            raise ModelError(f"{found.graph} is already compiled, so {option} does not apply")
        self.start()  # refuses a graph that is no decoder

    def start(self) -> Sequence:
        """A new sequence, without tokens."""
        return Sequence(self.model, self.context)

    def generate(
        self,
        prompt: Prompt,
        max_tokens: int = 256,
        *,
        temperature: float = 0,
        top_k: int | None = None,
        top_p: float = 1,
        seed: int = 0,
        chat: bool = True,
    ) -> Iterator[str]:
        """The text that follows a prompt, in pieces as it is made.

        It ends where the model ends it, after `max_tokens`, or when the context is full.

        Args:
            prompt: a string, or a chat's messages, each a dict with a `role` and a `content`.
            temperature: at 0, each token is the likeliest. Otherwise it is drawn, by `seed`.
            top_k: draw only from so many of the likeliest.
            top_p: and of those, from the fewest that have this share of the probability.
            chat: with False, the folder's chat template is not used.
        """
        check_count("max_tokens", max_tokens, 1)
        sampler, sequence = Sampler(temperature, top_k, top_p, seed), self.start()
        tokens = self._text.encode(prompt, chat)

        def following(logits: NDArray[np.float32]) -> Iterator[int]:
            while (token := sampler.choose(logits)) not in self._text.last_tokens:
                yield token
                if sequence.length in (len(tokens) + max_tokens - 1, self.context):
                    return
                logits = sequence.feed([token])

        return self._text.decode(following(sequence.feed(tokens)), before=tokens)
