# The everyday commands. CMake does the building.
BUILD ?= build
PYTEST = TALLY_BUILD=$(BUILD) /usr/bin/python3 -m pytest -q -n auto --maxprocesses 8

.PHONY: all test clean

all:
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)
	cmake --build $(BUILD)

test:
	@scripts/install-packages build test
	@$(MAKE) --no-print-directory all
	ctest --test-dir $(BUILD) --output-on-failure
	$(PYTEST)

clean:
	rm -rf $(BUILD)
