"""Install qnnc in a new environment outside the checkout, and use it with no C compiler.

The wheel is built from the sdist, so checking it checks the sdist's contents too. `git` installs
the last commit. The other tests run on the newest releases of our dependencies, so this one takes
the lowest that pyproject.toml allows.

Before the compiler's dependencies go in, it runs a library with NumPy alone.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

import qnnc

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
UNTRACKED = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")

USE_LIBRARY = """
import importlib.metadata, numpy as np, qnnc

installed = {each.name for each in importlib.metadata.distributions()}
assert installed == {"numpy", "qnnc"}, installed

held_out, model = np.load("digits/held_out.npz"), qnnc.load("digits.so", threads=2)
answers = [model.run(image[None] / 16)[0].argmax() for image in held_out["pixels"]]
assert np.mean(answers == held_out["labels"]) > 0.95, "the digits are misread"
"""

USE = """
import importlib.metadata, numpy as np, onnx, onnx.parser, qnnc

files = importlib.metadata.files("qnnc")
assert any(file.name == "LICENSE" for file in files), "the licence is missing"

held_out = np.load("digits/held_out.npz")
images, labels = held_out["pixels"].astype(np.float32) / 16, held_out["labels"]
qnnc.compile("digits/digits.qdq.onnx", threads=2).save("digits.qnnc")
model = qnnc.load("digits.qnnc")
answers = [model.run({"image": image[None]})[0].argmax() for image in images]
assert np.mean(answers == labels) > 0.95, "the digits are misread"
np.savez("images.npz", image=images[:8])

text = '''<ir_version: 10, opset_import: ["" : 21]>
    g (float[1, 1, 8, 8] image) => (float[1, 1, 8, 7] y)
    { y = Conv(image, w) }'''
proto = onnx.parser.parse_model(text)
proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([[[[0.5, -1]]]]), "w"))
onnx.save(proto, "float.onnx", save_as_external_data=True, size_threshold=0)
(y,) = qnnc.compile("float.onnx").run({"image": images[:1]})
assert np.array_equal(y.ravel(), (images[0][..., :-1] / 2 - images[0][..., 1:]).ravel())
"""


def run(*command, **options):
    """Returns what it printed."""
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, **options)
    if result.returncode:
        sys.exit(f"{result.stdout}failed: {' '.join(map(str, command))}")
    return result.stdout


def requirement(kind, folder):
    if kind == "git":
        return f"git+{ROOT.as_uri()}"
    # From a copy, because setuptools would take files from what an earlier build left behind.
    shutil.copytree(ROOT, folder / "source", ignore=UNTRACKED)
    only = ["--sdist"] if kind == "sdist" else []
    run(sys.executable, "-m", "build", "--quiet", *only, "--outdir", folder, folder / "source")
    (built,) = folder.glob("*.whl" if kind == "wheel" else "*.tar.gz")
    return built


def lowest_versions():
    floors = [each for each in PROJECT["project"]["dependencies"] if ">=" in each]
    if sys.version_info >= (3, 13):  # for which NumPy 2.0 has no wheels
        floors.remove("numpy>=2.0")
    return [each.replace(">=", "==") for each in floors]


def check_contents(site_packages):
    for package, folder in PROJECT["tool"]["setuptools"]["package-dir"].items():
        for file in (ROOT / folder).rglob("*"):
            installed = site_packages.joinpath(*package.split("."), file.relative_to(ROOT / folder))
            if file.is_file() and "__pycache__" not in file.parts and not installed.exists():
                sys.exit(f"{file} is not installed; list it under [tool.setuptools]")


def check_without_compiler(programs, folder):
    """This environment, which has a linker, builds the library."""
    is_x86 = platform.machine() == "x86_64"
    fleet = "x86-avx512vnni,x86-avx2,generic" if is_x86 else "arm-dotprod,arm-neon"
    qnnc.export(folder / "digits" / "digits.qdq.onnx", folder / "digits.so", fleet)
    run(programs / "python", "-c", USE_LIBRARY, cwd=folder, env={})
    refusal = subprocess.run([programs / "qnnc", "targets"], capture_output=True, text=True, env={})
    assert refusal.returncode == 1 and "With NumPy alone" in refusal.stderr, refusal.stderr


def check_use(programs, folder):
    def use(program, *arguments):
        environment = {"PATH": str(programs), "HOME": str(folder)}
        return run(programs / program, *arguments, cwd=folder, env=environment)

    for program in ("qnnc", "qopt"):
        assert use(program, "--version").split() == [program, PROJECT["project"]["version"]]
    use("python", "-c", USE)
    use("qnnc", "quantize", "float.onnx", "--data", "images.npz", "-o", "quantized.onnx")
    assert "qnn.conv2d" in use("qopt", "quantized.onnx", "-p", "fake-quantization-to-integer")
    use("qnnc", "compile", "quantized.onnx", "-o", "quantized.o")
    assert "quantized_run" in (folder / "quantized.h").read_text()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("wheel", "sdist", "git"))
    kind = parser.parse_args().kind
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        venv.create(folder / "venv", symlinks=True)
        programs = folder / "venv" / "bin"
        pip = sys.executable, "-m", "pip", "--python", programs / "python"
        install, floors = (*pip, "install", "--quiet", "--no-compile"), lowest_versions()
        ours, numpy = requirement(kind, folder), [each for each in floors if "numpy" in each]
        shutil.copytree(ROOT / "examples" / "digits", folder / "digits")
        run(*install, "--no-deps", ours, *(numpy or ["numpy"]))
        check_without_compiler(programs, folder)
        run(*install, ours, *floors)
        check_contents(*(folder / "venv").glob("lib/*/site-packages"))
        check_use(programs, folder)
    print(f"qnnc works when installed from {kind}")


if __name__ == "__main__":
    main()
