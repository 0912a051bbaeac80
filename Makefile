# make            build the library and the command
# make run        chat with SmolLM2 through JAX; ARGS="--help" lists its flags
# make test       run the linters and the tests
# make test-slow  run the long tests: installs, frameworks, limits, the full sweep, soak tests and fuzzing
# make test-systems  build for the other systems, and run their tests under Wine and qemu
# make fuzz       fuzz each target for FUZZ_SECONDS; ARGS names some
# make bench      compare our speed with other engines; ARGS=tokens is a language model beside llama.cpp
# make gpu-check  check results and speed on this machine's GPU
# make install    install the C library and the command under PREFIX
# make dist       build the wheel and the C archive of each system in dist/; ARGS names some
# make header     write include/vkpjrt.h again

PREFIX ?= /usr/local
FUZZ_SECONDS ?= 900
RELEASE := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)/release
LIBRARY := $(RELEASE)/libvkpjrt.$(if $(filter Darwin,$(shell uname)),dylib,so)
SOURCES := Cargo.toml Cargo.lock build.rs $(shell find src proto -type f)
# Python, with the package and the release library of this checkout.
PYTHON := VKPJRT_LIBRARY="$(LIBRARY)" PYTHONPATH="$(CURDIR)/python" .venv/bin/python

.PHONY: all run test test-slow test-systems fuzz bench gpu-check install dist header
.PHONY: driver test-tools arm-tools cross-tools system-tools

all: $(LIBRARY)

$(LIBRARY): $(SOURCES)
	scripts/setup.sh compiler
	cargo build --locked --release --features command -p vkpjrt -p vkpjrt-static
	touch "$@"

# A dependency group of pyproject.toml.
.venv/group-%: pyproject.toml
	scripts/setup.sh python $*
	touch $@

# Without its dependencies, which only its model zoo needs.
.venv/ncnn: .venv/group-bench
	.venv/bin/pip install -q --no-deps ncnn==1.0.20261020
	touch $@

driver:
	scripts/setup.sh driver

test-tools: .venv/group-test
	scripts/setup.sh compiler
	scripts/setup.sh test-tools
	scripts/setup.sh cross-rust

.tools/exporters.done: .venv/group-test
	.venv/bin/python -m venv .tools/exporters
	.venv/bin/pip --python .tools/exporters/bin/python install -q --group exporters
	touch $@

arm-tools:
	scripts/setup.sh $@

cross-tools:
	scripts/setup.sh $@

system-tools: .venv/group-test
	scripts/setup.sh $@

run: driver .venv/group-chat $(LIBRARY)
	$(PYTHON) examples/chat/chat.py $(ARGS)

test: .venv/group-test test-tools
	scripts/test.sh

test-slow: .venv/group-test .venv/group-frameworks .tools/exporters.done test-tools arm-tools $(LIBRARY)
	scripts/test-slow.sh "$(LIBRARY)"
	scripts/fuzz.sh $(FUZZ_SECONDS)

test-systems: test-tools system-tools
	. scripts/test-environment.sh && cargo build --locked --features command && pytest tests/systems $(ARGS)

fuzz: .venv/group-test test-tools
	scripts/fuzz.sh $(FUZZ_SECONDS) $(ARGS)

bench: driver .venv/group-bench .venv/ncnn $(LIBRARY)
	$(PYTHON) benches/compare.py $(ARGS)

gpu-check: driver .venv/group-gpu-check $(LIBRARY)
	$(PYTHON) benches/gpu_check.py $(ARGS)

install: $(LIBRARY)
	scripts/install.sh "$(RELEASE)" "$(PREFIX)"

dist: .venv/group-dist cross-tools
	scripts/setup.sh compiler
	.venv/bin/python scripts/dist.py $(ARGS)

header:
	VKPJRT_TEST_WRITE_HEADER=1 cargo test --locked --features command --test core header
