# The everyday commands. CMake does the building. All but `make` and `make install` first install the Debian packages
# that they lack, and say so.
#
#   make               build/tally and libtally
#   make demo          count an example
#   make test          run the tests
#   make bench         run the benchmarks
#   make lint          formatters, linters and types
#   make install       into PREFIX, below DESTDIR
#   make dist          an archive that needs nothing from the host, in build/; on Debian for x86-64, one for AArch64 too
#                      (CROSS= leaves that out)
#   make wheel         a Python wheel with the same programs, in build/
#   make deb           a Debian package, in build/
#
# Too long for CI:
#   make stress        repeat the tests that have races in them
#   make test-sanitize the tests of all but the engine, built by clang under AddressSanitizer and UBSan
#   make test-cpython  CPython's own tests of signals, threads and children, under tally
#   make test-llvm     the tests of `tally ir`, with clang 14, 16, 19 and the newest from conda-forge
#   make test-aarch64  the tests on an emulated AArch64 machine
#   make test-fresh    the README's commands and the packages, in a new Debian tree

BUILD ?= build
PREFIX ?= /usr/local
REPEAT ?= 50
CROSS ?= $(shell [ "$$(uname -m)" = x86_64 ] && grep -qsx ID=debian /etc/os-release && echo aarch64)
export TALLY_BUILD = $(abspath $(BUILD))

PYTEST = /usr/bin/python3 -m pytest -q -n auto --maxprocesses 8
BENCHMARKS = $(shell find bench -maxdepth 1 -type f -perm -u+x | sort)

.PHONY: all demo test bench lint install dist wheel deb stress test-sanitize test-cpython test-criterion test-llvm test-fresh test-aarch64 clean

all:
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)
	cmake --build $(BUILD)

# Installs the packages for some purposes, joined by +, then builds.
ready-to-%:
	@scripts/install-packages build $(subst +, ,$*)
	@$(MAKE) --no-print-directory all

demo: ready-to-build
	$(BUILD)/tally count --by process -- cc -O2 -g bench/workloads/sieve.c -o $(BUILD)/sieve
	$(BUILD)/tally count -- $(BUILD)/sieve

# The other tests are written for x86-64.
ifeq ($(shell uname -m),aarch64)
test test-aarch64: ready-to-native
	$(PYTEST) tests/aarch64/test_*.py tests/aarch64/long_*.py
else
test: ready-to-test+wheel+package
	@scripts/install-runtimes
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error
	$(PYTEST) --durations 10

test-aarch64: ready-to-test+cross
	scripts/emulated_machine.py
	$(PYTEST) tests/aarch64/test_*.py tests/aarch64/long_*.py
endif

bench: ready-to-bench
	@scripts/install-runtimes
	@status=0; for script in $(BENCHMARKS); do printf '\n== %s\n' $$script; $$script || status=1; done; exit $$status

lint: ready-to-lint
	scripts/lint

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX:~/%=$(HOME)/%)"
	@# After `sudo make install` this would be root's, and would stop every later install or package.
	@rm -f $(BUILD)/install_manifest.txt

dist: ready-to-package
	cmake --build $(BUILD) --target dist
ifneq ($(CROSS),)
	scripts/emulated_machine.py all
	scripts/emulated_machine.py dist
	mv $(BUILD)/aarch64/tally-*.tar.gz $(BUILD)
endif

wheel: ready-to-package+wheel
	@# setup.py would go on without the command if this failed.
	cmake --build $(BUILD) --target dist-tree
	/usr/bin/python3 -m pip wheel --no-build-isolation --no-deps --no-index --wheel-dir $(BUILD) ./python

deb: ready-to-package
	cd $(BUILD) && cpack -G DEB

stress: ready-to-test
	$(PYTEST) -m stress --repeat $(REPEAT)

test-sanitize:
	@scripts/install-packages build test wheel
	@scripts/install-runtimes
	scripts/test-sanitized

test-cpython: ready-to-cpython
	$(PYTEST) tests/engine/long_cpython.py

test-criterion: ready-to-test
	$(PYTEST) tests/suite/long_criterion.py

test-llvm: ready-to-test+llvm
	micromamba create -q -y -p $(TALLY_BUILD)/llvm --override-channels -c conda-forge clangxx
	for folder in /usr/lib/llvm-14 /usr/lib/llvm-16 /usr/lib/llvm-19 $(TALLY_BUILD)/llvm; do \
	    PATH="$$PATH:$$folder/bin" TALLY_CLANG=$$folder/bin/clang $(PYTEST) tests/ir/test_ir.py || exit; \
	done

test-fresh:
	@scripts/install-packages fresh
	packaging/test-fresh

clean:
	rm -rf $(BUILD)
