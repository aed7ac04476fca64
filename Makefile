# `make help` lists the targets. Everything generated goes under $(BUILD).
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))
.DELETE_ON_ERROR:
.SECONDARY:

VERSION := 0.2.0
BUILD ?= build
PREFIX ?= /usr/local
CXXFLAGS ?= -O2
TEST_CXXFLAGS ?= -O0
STATIC ?= 1
UNITS ?= 1
WERROR ?= 0
V ?= 0

COMMANDS := $(notdir $(wildcard cmd/*))
BINARIES := $(COMMANDS:%=$(BUILD)/bin/%)

all: $(BINARIES) ## Build the commands into build/bin

include scripts/toolchain.mk
include scripts/compile.mk

demo: ## Install what is missing, build, and follow a small run from recipe to report
	@scripts/setup build
	@$(MAKE) all
	@scripts/demo $(BUILD)/bin $(BUILD)

test: ## Install what is missing, build, and run the unit and end-to-end tests
	@scripts/setup build test
	@$(MAKE) all $(BUILD)/tests/unit
	@JOBS=$$(nproc) tests/run $(BUILD) --unit tests/cmd/*_test.sh

SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
test-sanitized: ## Run the same tests under AddressSanitizer and UBSan
	@$(MAKE) test BUILD=$(BUILD)/sanitized STATIC=0 CXXFLAGS='-O0 $(SANITIZE)'

CLANG := clang++ -Wno-unknown-warning-option -Wno-pass-failed
test-threads: ## Run the same tests under ThreadSanitizer
	@scripts/setup clang
	@TSAN_OPTIONS=ignore_noninstrumented_modules=1 $(MAKE) test BUILD=$(BUILD)/threads STATIC=0 \
	  CXX='$(CLANG)' CXXFLAGS='-O0 -gline-tables-only -fsanitize=thread'

FUZZ_SECONDS ?= 300
fuzz: ## Fuzz each parser for FUZZ_SECONDS under ASan and UBSan (ONLY=NAME picks one)
	@scripts/setup build test clang
	@$(MAKE) $(BUILD)/fuzz/tests/fuzz BUILD=$(BUILD)/fuzz STATIC=0 UNITS=0 CXX='$(CLANG)' TEST_CXXFLAGS= \
	  CPPFLAGS=-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION \
	  CXXFLAGS='-O1 $(SANITIZE) -gline-tables-only -fsanitize=fuzzer-no-link -fsanitize-ignorelist=tests/fuzz/ignored.txt'
	@scripts/fuzz $(BUILD)/fuzz $(FUZZ_SECONDS) $(ONLY)

test-integration: ## Run the tests that need downloads, emulators or servers
	@scripts/setup build test integration
	@$(MAKE) all $(BUILD)/tests/unit
	@tests/run $(BUILD) tests/integration/*_test.sh

test-peers: ## Run the tests that install real trainers, several gigabytes each
	@scripts/setup build test integration
	@$(MAKE) all
	@tests/run $(BUILD) tests/peers/*_test.sh

bench: ## Time the commands beside their peers (ONLY=NAME picks one of scripts/bench)
	@scripts/setup build test python
	@$(MAKE) all $(BUILD)/bench/peak
	@scripts/bench/run $(BUILD) $(ONLY)

lint: ## Run the formatters' checks, the linters and the layer check
	@scripts/setup build test lint
	@$(MAKE) run-linters

# Apart from `lint`, since Make works out a recipe's flags before its first line installs anything.
TIDY_UNITS := $(call units,$(shell find cmd lib tests scripts -name '*.cc'))
run-linters: $(EMBEDDED) $(TIDY_UNITS)
	@scripts/lint $(BUILD) '$(TIDY_UNITS)' -std=c++20 -fopenmp $(PROJECT_CPPFLAGS)

format: ## Reformat the C++ sources in place
	@git ls-files -z --cached --others --exclude-standard '*.cc' '*.h' | xargs -0 clang-format -i

install: ## Install what is missing, build, and install under DESTDIR/PREFIX (default /usr/local)
	@scripts/setup build
	@$(MAKE) all
	scripts/install $(BUILD) "$(DESTDIR)$(PREFIX)"

dist: ## Make a tarball and a .deb in build/dist
	@scripts/setup build
	@$(MAKE) all
	@scripts/dist $(BUILD) $(VERSION)

clean: ## Remove everything built or downloaded
	rm -rf $(BUILD)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' Makefile

.PHONY: all demo test test-sanitized test-threads fuzz test-integration test-peers bench lint run-linters \
  format install dist clean help
