# `make help` lists the targets. Everything generated goes under $(BUILD).
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))
.DELETE_ON_ERROR:
.SECONDARY:

VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
CXXFLAGS ?= -O2
TEST_CXXFLAGS ?= -O0
STATIC ?= 1
WERROR ?= 0
V ?= 0

COMMANDS := $(notdir $(wildcard cmd/*))
BINARIES := $(COMMANDS:%=$(BUILD)/bin/%)

all: $(BINARIES) ## Build the commands into build/bin

include scripts/toolchain.mk
include scripts/compile.mk

demo: ## Install what is missing, build, and run all six commands on a small run
	@scripts/setup build
	@$(MAKE) all
	@scripts/demo $(BUILD)/bin

test: ## Install what is missing, build, and run the unit and end-to-end tests
	@scripts/setup build test
	@$(MAKE) all $(BUILD)/tests/unit
	@tests/run $(BUILD) --unit tests/cmd/*_test.sh

SANITIZE := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
test-sanitized: ## Run the same tests under AddressSanitizer and UBSan
	@$(MAKE) test BUILD=$(BUILD)/sanitized STATIC=0 CXXFLAGS='$(SANITIZE)'

test-integration: ## Run the tests that need downloads, emulators or servers
	@scripts/setup build test integration
	@$(MAKE) all $(BUILD)/tests/unit
	@tests/run $(BUILD) tests/integration/*_test.sh

bench: ## Time the commands beside their peers (ONLY=NAME picks one of scripts/bench)
	@scripts/setup build
	@$(MAKE) all $(BUILD)/bench/peak
	@scripts/bench/run $(BUILD) $(ONLY)

lint: $(EMBEDDED) ## Run the formatters' checks, the linters and the layer check
	@scripts/setup build test lint
	@scripts/lint $(BUILD) -std=c++20 -fopenmp $(PROJECT_CPPFLAGS)

format: ## Reformat the C++ sources in place
	@git ls-files -z --cached --others --exclude-standard '*.cc' '*.h' | xargs -0 clang-format -i

install: all ## Install binaries, man pages and example tasks under DESTDIR/PREFIX (default /usr/local)
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -s -m 755 $(BINARIES) "$(DESTDIR)$(PREFIX)/bin"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/trainyard/tasks" testdata/tasks/*.yaml
	for page in man/*.[157]; do \
	  install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/man/man$${page##*.}" "$$page" || exit; \
	done

clean: ## Remove everything built or downloaded
	rm -rf $(BUILD)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' Makefile

.PHONY: all demo test test-sanitized test-integration bench lint format install clean help
