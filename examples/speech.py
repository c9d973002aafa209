"""When does somebody speak in a WAV file? Prints each start and end in seconds. In a clone:

pip install ".[speech]"
pip install --no-deps silero-vad==6.3  # for its model alone, which needs no PyTorch
python examples/speech.py examples/speech.wav
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import numpy as np
import soundfile
import soxr

import qnnc

RATE, STEP, OVERLAP = 16_000, 512, 64  # Silero takes 32 ms at a time, after the 4 ms before them
STARTS, GOES_ON = 0.5, 0.35  # speech needs a higher probability to start than to go on
SHORTEST_PAUSE = 0.25  # seconds
LOUDEST = 100  # full scale is 1, which a file of floats may pass


def chunks(sound: soundfile.SoundFile) -> Iterator[np.ndarray]:
    """At Silero's rate, with a row for each channel. A long file is never in memory whole."""
    resampler = soxr.ResampleStream(sound.samplerate, RATE, sound.channels)
    samples, is_last = np.zeros((OVERLAP, sound.channels), np.float32), False
    while not is_last:
        block = sound.read(RATE, "float32", always_2d=True)
        if not (abs(block) < LOUDEST).all():
            sys.exit("the samples must be numbers from -1 to 1")
        is_last = len(block) < RATE
        samples = np.concatenate([samples, resampler.resample_chunk(block, is_last)])
        while len(samples) >= OVERLAP + STEP:
            yield samples[: OVERLAP + STEP].T
            samples = samples[STEP:]


def probabilities(sound: soundfile.SoundFile) -> Iterator[float]:
    """For each step, that somebody speaks on any channel."""
    silero = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    stream = qnnc.compile(str(silero), threads=1).stream(state={"state": "stateN"})
    for chunk in chunks(sound):
        (speech,) = stream.run({"input": chunk, "sr": RATE})
        yield speech.max()


def spans(probabilities: Iterable[float]) -> list[tuple[float, float]]:
    found, is_speech = [], False
    for step, probability in enumerate(probabilities):
        if is_speech := probability > (GOES_ON if is_speech else STARTS):
            start, end = step * STEP / RATE, (step + 1) * STEP / RATE
            if found and start - found[-1][1] < SHORTEST_PAUSE:
                start, _ = found.pop()
            found.append((start, end))
    return found


parser = argparse.ArgumentParser(description="Finds the speech in a sound file, with Silero VAD.")
parser.add_argument("wav", type=Path)
path = parser.parse_args().wav
try:
    with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
        if not sound.frames:
            sys.exit(f"{path} has no samples, or its header was never finished")
        found = spans(probabilities(sound))
except PackageNotFoundError:
    sys.exit("the model is missing: pip install --no-deps silero-vad==6.3")
except OSError as error:
    sys.exit(str(error))
except soundfile.LibsndfileError as error:
    sys.exit(f"cannot read {path} as sound: {error.error_string}")
print("\n".join(f"{start:.2f} to {end:.2f}" for start, end in found) or "no speech")
