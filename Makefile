PYTHON ?= python3
# The oldest, and the newest for which ONNX Runtime has wheels. tests/edge/test_install.py names them too.
PYTHONS := .pythons/3.10 .pythons/3.14
PYTHON_310 ?= $(firstword $(wildcard .pythons/3.10/bin/python) python3.10)
# Three files at a time, on one PyTorch thread each. That keeps two cores busy while a test waits for a server.
# They start hundreds of Pythons, which would each compile their imports if bytecode were not kept.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= .venv-dev/bin/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-quick test-model test-tools lint benchmark-setup test-compat test-jetpack test-arm test-gpu test-firefox

# What a user installs, without PyTorch, plus scikit-image for its photos.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[cpu,demo]"
	touch $@

.venv-dev/installed: pyproject.toml
	$(PYTHON) -m venv .venv-dev
	.venv-dev/bin/python -m pip install --quiet "pip>=25.1"
	.venv-dev/bin/python -m pip install --quiet --no-compile --editable ".[cpu]" --group dev
	touch $@

demo: .venv/installed
	.venv/bin/python scripts/write_demo.py
	.venv/bin/zsl-edge classify demo/images --classes demo/labels.txt --bundle pretrained

# A real RTSP server. Without it, the tests that need one are skipped and say so.
.mediamtx/bin/mediamtx:
	-micromamba create --quiet --yes --prefix "$(CURDIR)/.mediamtx" --override-channels -c conda-forge "mediamtx=1.17"

# The wheel is tried on these. One on PATH serves too, and without either those tests are skipped and say so.
.pythons/%:
	-micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --override-channels -c conda-forge "python=$*"

test-tools: .venv-dev/installed .mediamtx/bin/mediamtx $(PYTHONS)

# Any test first downloads and converts the default model. CI does that while it lints.
test-model: .venv-dev/installed
	$(PYTEST) --numprocesses 0 --quiet tests/runtime/core/test_parallel.py

test: test-tools
	$(PYTEST)

# The runtime and the stored formats, without the tests that start commands and servers.
test-quick: .venv-dev/installed
	$(PYTEST) -m "not slow" tests/runtime tests/stored

# Python as JetPack 6 has it, with the packages of Ubuntu 22.04 that get in an install's way.
.pythons/jetpack6/installed:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --override-channels -c conda-forge python=3.10 pip
	$(@D)/bin/python -m pip install --quiet pip==22.0.2 setuptools==59.6.0 wheel==0.37.1 packaging==21.3 \
		numpy==1.21.5 scipy==1.8.0 pillow==9.0.1
	touch $@

# The Jetson install, by the commands in its page.
test-jetpack: .venv-dev/installed .pythons/jetpack6/installed
	$(PYTEST) --numprocesses 0 tests/compat/test_jetpack.py

# The real GPU wheels on a machine with no GPU, and the runtime on JetPack 6's Python. It downloads 3 GB.
# TensorRT's own wheel is left out: it fetches its libraries from NVIDIA while it installs.
test-compat: test-jetpack
	$(PYTHON) -m venv .venv-compat
	.venv-compat/bin/python -m pip install --quiet --editable . pytest onnxruntime-gpu faiss-gpu "numba-cuda[cu13]"
	.venv-compat/bin/python -m pytest --confcutdir tests/compat tests/compat/test_gpu_wheels.py
	$(PYTHON_310) -m venv .venv-py310
	.venv-py310/bin/python -m pip install --quiet --editable ".[jetson]" pytest hypothesis pynomaly scikit-image
	.venv-py310/bin/python -m pytest tests/runtime

.arm/%/installed: pyproject.toml | .venv-dev/installed
	CONDA_OVERRIDE_GLIBC=2.34 micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --platform linux-aarch64 \
		--override-channels -c conda-forge "python=$*" "sysroot_linux-aarch64=2.34" libstdcxx
	.venv-dev/bin/uv pip install --quiet --python-version $* --python-platform aarch64-manylinux_2_34 \
		--only-binary :all: --target $(@D)/lib/python$*/site-packages --requirements pyproject.toml --extra cpu
	touch $@

# The Arm wheels on emulated CPUs. It needs qemu-user and micromamba.
test-arm: $(PYTHONS:.pythons/%=.arm/%/installed)
	$(PYTEST) tests/arm

# Later releases of Playwright send a command that Firefox 153 does not know.
.venv-dev/for-firefox: | .venv-dev/installed
	.venv-dev/bin/python -m pip install --quiet --target $@ "playwright==1.64.1"

# The tests of the pages, in Debian's firefox-esr.
test-firefox: .venv-dev/for-firefox
	PYTHONPATH="$(CURDIR)/$<" $(PYTEST) --firefox

# In the current environment, which needs zsl-edge and pytest. It needs no network.
test-gpu:
	$(PYTHON) -m pytest --confcutdir tests/gpu tests/gpu

lint: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports

benchmark-setup: .venv-dev/installed .mediamtx/bin/mediamtx
	.venv-dev/bin/python -m pip install --quiet --group benchmarks
