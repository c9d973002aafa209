"""Packages that are built on ONNX Runtime give the same answers, unchanged, on `qnnc.ort`.

`make test-packages` installs them. Each task runs in two new processes, one for each engine.
"""

import io
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import qnnc

ROOT = Path(__file__).resolve().parent.parent
SPEECH = ROOT / "examples" / "speech.wav"


def picture(text, size):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).text((15, 12), text, "black", ImageFont.load_default(30), spacing=25)
    return image


def pages():
    receipt = picture("Invoice 20417\nTotal: 93.50 EUR\nThank you for coming", (480, 200))
    return [np.array(receipt), np.array(picture("quantized networks on every CPU", (700, 90)))]


# Each task returns what must be equal, and numbers that must be close.


def rapidocr():
    from rapidocr import RapidOCR

    results = [*map(RapidOCR(), pages())]
    return [(each.txts, each.boxes.tolist()) for each in results], [each.scores for each in results]


def rapidocr_onnxruntime():
    from rapidocr_onnxruntime import RapidOCR

    lines = [line for found, _ in map(RapidOCR(), pages()) for line in found]
    return [line[:2] for line in lines], [[line[2] for line in lines]]


def silero_vad():
    import soundfile
    import soxr
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, times, chances = load_silero_vad(onnx=True), [], []
    for rate in (8000, 16000):
        sound = torch.from_numpy(soxr.resample(*soundfile.read(SPEECH, dtype="float32"), rate))
        times += get_speech_timestamps(sound, model, sampling_rate=rate)
        chances.append(model.audio_forward(sound, rate).numpy())
    return times, chances


def piper():
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", each) for each in (name, f"{name}.json")]
    text = "The cat sat on the mat. A second, rather longer sentence follows it."
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    sounds = [
        each.audio_float_array for each in PiperVoice.load(*files).synthesize(text, without_noise)
    ]
    return [*map(len, sounds)], sounds


def magika():
    from magika import Magika

    files = [SPEECH, ROOT / "LICENSE", ROOT / "Makefile", ROOT / "examples" / "c" / "classify.c"]
    results = Magika().identify_paths(files)
    return [str(each.output.label) for each in results], [[each.score for each in results]]


def ddddocr():
    from ddddocr import DdddOcr

    picture("k7m3x", (130, 60)).save(file := io.BytesIO(), "png")
    return DdddOcr(show_ad=False).classification(file.getvalue()), []


def standing_in(task):
    sys.modules["onnxruntime"] = qnnc.ort
    return task()


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


TOLERANCES = {
    rapidocr: 2e-5,  # it rounds its scores to five places
    rapidocr_onnxruntime: 1e-5,
    silero_vad: 1e-5,
    piper: 1e-3,
    magika: 1e-5,
    ddddocr: 0,
}


@pytest.mark.parametrize("task", TOLERANCES)
def test_the_same_answers(task, cache_dir):
    answers, numbers = in_a_new_process(standing_in, task)
    assert any(cache_dir.rglob("*.qnnc")), "qnnc compiled nothing"
    their_answers, their_numbers = in_a_new_process(task)
    assert answers and answers == their_answers
    for ours, theirs in zip(numbers, their_numbers, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCES[task])
