# Each target creates the environment that it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
PACKAGES := artifact codegen dialects frontend generation lowering quantization reference runtime tools transforms

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo demo-c demo-embed demo-speech docs test test-all test-install test-packages test-windows test-arm test-macos system-cases test-gpu test-pycuda test-triton fuzz lint format bench bench-avx2 bench-sizes bench-any-size bench-steered bench-decoders bench-whisper bench-tflite bench-gpu clean

demo: .venv/qnnc
	$(BIN)/python examples/digits/demo.py

# The same model as a shared library, called from C.
demo-c: .venv/qnnc
	mkdir -p build/c
	$(BIN)/qnnc compile examples/digits/digits.qdq.onnx -o build/c/digits.so
	$(CC) examples/c/classify.c build/c/digits.so -Ibuild/c -Wl,-rpath,$(abspath build/c) -o build/c/classify
	build/c/classify < examples/c/digit.txt

# Downloads a sentence encoder. The kitten must come out nearer to the cat than the rates do.
demo-embed: .venv/qnnc-embed
	mkdir -p build && $(BIN)/python examples/embed.py > build/embed.txt
	cat build/embed.txt && sort --check --numeric-sort --reverse build/embed.txt

# Finds the two sentences, and not the beep between them. Silero comes without its dependency on
# PyTorch, because only its model is needed.
demo-speech: .venv/qnnc-speech
	$(BIN)/pip install --quiet --no-deps silero-vad==6.3
	mkdir -p build && $(BIN)/python examples/speech.py examples/speech.wav > build/speech.txt
	cat build/speech.txt && test $$(wc -l < build/speech.txt) -eq 2

# The references, and the tutorial's output. docs/make_onnx_ops.py is slow, and is run by hand.
docs: .venv/qnnc
	$(BIN)/python docs/make_manual.py

# Targets that this machine can neither run nor emulate are skipped, and listed at the end. With
# QNNC_REQUIRE_TARGETS=1 they fail instead.
test: .venv/qnnc-test
	$(BIN)/lit --succinct --verbose tests/filecheck examples/custom_pass
	$(BIN)/pytest -q -n auto $(PYTEST_FLAGS)

test-all: PYTEST_FLAGS = --all-workloads
test-all: test

# In a new environment outside the checkout. FROM may also be sdist or git.
FROM ?= wheel
test-install: .venv/qnnc-test
	$(BIN)/python tests/check_install.py $(FROM)

# RapidOCR, Silero VAD, Piper and others, on ONNX Runtime and on qnnc.ort. It downloads a voice.
test-packages: .venv/qnnc-test .venv/qnnc-speech .venv/qnnc-packages
	$(BIN)/pytest -q tests/check_ort_packages.py $(PYTEST_FLAGS)

# Python for Windows under Wine, and for Arm under qemu, must give this machine's bits. For macOS,
# libraries are only linked. docs/systems.md says what each needs.
SYSTEMS := PYTHONPATH=tests:tests/api:tests/runtime $(BIN)/python tests/systems
test-windows test-arm: test-%: .venv/qnnc-test
	$(SYSTEMS)/emulate.py $* build/$* $(PYTEST_FLAGS)

test-macos: .venv/qnnc-test
	$(SYSTEMS)/link_for_macos.py build/macos

# What .github/workflows/systems.yml checks on real machines.
system-cases: .venv/qnnc-test
	$(SYSTEMS)/make_cases.py build/cases

# The GPU tests on this machine's GPU rather than emulated. The real networks join in if
# `make bench` has left them in build/models.
test-gpu: .venv/qnnc-test
	QNNC_TEST_GPU=1 $(BIN)/pytest -q -n auto --maxprocesses 8 --all-workloads tests/*/test_gpu_*.py tests/check_gpu_models.py

# The real pycuda over a fake driver. It needs micromamba, and conda-forge's newer C++ library.
test-pycuda: .venv/qnnc-test
	test -d build/pycuda || micromamba create --yes --quiet -c conda-forge --prefix build/pycuda \
		pycuda python=$$($(BIN)/python -c "import sys; print('%d.%d' % sys.version_info[:2])")
	LD_PRELOAD=$(abspath build/pycuda/lib/libstdc++.so.6) PYTHONPATH=$$(echo build/pycuda/lib/python3.??/site-packages) \
		$(BIN)/python tests/fake_cuda.py build/pycuda real-pycuda

# The PTX interpreter, on kernels that Triton generates.
test-triton: .venv/qnnc-test .venv/qnnc-triton
	$(BIN)/pytest -q tests/check_triton.py

# Random graphs on every target. One that fails is shrunk, and saved in build/fuzz.
FUZZ_SEEDS ?= 0:5000
fuzz: .venv/qnnc-test
	$(BIN)/pytest -q -n auto tests/fuzz --seeds $(FUZZ_SEEDS) $(PYTEST_FLAGS)

lint: .venv/qnnc-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typing && mkdir -p build/typing/qnnc
	ln -s $(addprefix ../../../,$(wildcard api/*.py) api/driver api/ort $(PACKAGES)) build/typing/qnnc/
	$(BIN)/basedpyright
	PYTHONPATH=build/typing $(BIN)/lint-imports --no-cache

format: .venv/qnnc-lint
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

# OpenVINO comes without its dependencies, because the only one that is missing reports usage.
bench: .venv/qnnc-bench
	-$(BIN)/pip install --quiet --no-deps "openvino==2026.5.*"
	$(BENCH_ENV) $(BIN)/python benchmarks/compare.py $(BENCH_FLAGS)
	$(BENCH_ENV) $(BIN)/python benchmarks/litert.py

# The same on an x86 CPU that has more than AVX2, as if it had not.
bench-avx2: build/only_avx2.so
	$(MAKE) bench BENCH_ENV=LD_PRELOAD=$(abspath $<)

build/only_avx2.so: benchmarks/only_avx2.c
	mkdir -p build && $(CC) -O2 -shared -fPIC $< -o $@

bench-sizes: .venv/qnnc-bench
	$(BIN)/python benchmarks/sizes.py $(BENCH_FLAGS)

bench-any-size: .venv/qnnc-bench
	$(BENCH_ENV) $(BIN)/python benchmarks/any_size.py $(BENCH_FLAGS)

bench-steered: .venv/qnnc-bench
	$(BENCH_ENV) $(BIN)/python benchmarks/steered.py $(BENCH_FLAGS)

# pip builds llama.cpp from source, for this CPU or as CMAKE_ARGS says.
bench-decoders: .venv/qnnc-bench .venv/qnnc-generate .venv/qnnc-bench-decoders
	$(BENCH_ENV) $(BIN)/python benchmarks/decoders.py $(BENCH_FLAGS)

bench-whisper: .venv/qnnc-bench .venv/qnnc-speech
	$(BENCH_ENV) $(BIN)/python benchmarks/whisper.py $(BENCH_FLAGS)

bench-tflite: .venv/qnnc-bench
	$(BENCH_ENV) $(BIN)/python benchmarks/litert.py $(BENCH_FLAGS)

bench-gpu: .venv/qnnc-bench-gpu
	$(BIN)/python benchmarks/gpu.py $(BENCH_FLAGS)

clean:
	rm -rf .venv build *.egg-info .pytest_cache .ruff_cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/qnnc: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/qnnc-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
