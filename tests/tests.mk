# Tests, fuzzing, linting and benchmarks. docs/development.md describes the targets.

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
WORKERS ?= 2
FUZZ_SECONDS ?= 10
PYTHON := tests/venv.sh tests/requirements.txt
# Parallel even if the caller gave no -j.
SUBMAKE = --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: test test-slow test-kvm test-qemu10 test-programs test-unit test-e2e fuzz fuzz-runs lint lint-files bench soak \
	test-tcg-multi test-hosts lint-circles ready ready-programs ready-debian

# Everything but main(), for the test programs to link against.
$(BUILD)/libesq.a: $(LIB_OBJ) $(filter-out %/cmd/main.o,$(CMD_OBJ))
	@rm -f $@
	$(AR) qcs $@ $^

# Otherwise gcc's UBSan ignores log_path, and a background process's report is lost.
ifneq ($(SANITIZE),)
LDFLAGS += $(if $(findstring clang,$(shell $(CC) --version)),,-static-libasan -static-libubsan)
endif

# Unit tests. A .c file in tests/unit that is not a test_*.c is linked into all of them.
UNIT ?= $(patsubst tests/unit/test_%.c,%,$(wildcard tests/unit/test_*.c))
UNIT_PROGRAMS := $(UNIT:%=$(BUILD)/tests/unit/test_%)
UNIT_SUPPORT := $(call objects,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
TEST_LIBS := $(addprefix -l,$(LAZY_LIBS)) -lm

$(UNIT_PROGRAMS): %: %.o $(UNIT_SUPPORT) $(BUILD)/libesq.a
	$(CC) $(HOST_CFLAGS) $(LDFLAGS) -o $@ $^ -lcmocka $(LDLIBS) $(TEST_LIBS)

# Programs that the end-to-end tests and the benchmarks run beside esq.
TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))

$(TOOLS): %: %.o $(BUILD)/libesq.a
	$(CC) $(HOST_CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

PRELOADS := $(patsubst tests/%.c,build/%.so,$(wildcard tests/preload/*.c))

build/preload/%.so: tests/preload/%.c $(wildcard tests/preload/*.h)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) -O2 -shared -fPIC -o $@ $< -ldl

# esq with those of macOS's files that compile here, over an imitation of that system.
PORTABLE_DARWIN := util/lazy util/os_io vm/qemu/confine vm/qemu/dirty_pages \
	vm/qemu/guest_memory vm/review/writer
IMITATIONS := build/preload/darwin.so build/preload/folding.so
DARWIN_OBJ := $(filter-out $(PORTABLE_DARWIN:%=$(BUILD)/%_linux.o),$(LIB_OBJ)) \
	$(PORTABLE_DARWIN:%=$(BUILD)/%_darwin.o)
DARWIN_PROGRAMS := $(BUILD)/darwin/esq $(BUILD)/darwin/tests/tools/bare_proxy

$(BUILD)/darwin/esq: $(CMD_OBJ)
$(BUILD)/darwin/tests/tools/bare_proxy: $(BUILD)/tests/tools/bare_proxy.o
$(DARWIN_PROGRAMS): $(DARWIN_OBJ) $(IMITATIONS)
	@mkdir -p $(@D)
	$(CC) $(HOST_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) \
		-Wl,--no-as-needed $(abspath $(IMITATIONS)) $(LDLIBS) $(TEST_LIBS)

-include $(PORTABLE_DARWIN:%=$(BUILD)/%_darwin.d)

test-programs: all $(UNIT_PROGRAMS) $(TOOLS) $(PRELOADS) $(BUILD)/darwin/esq

test-unit: $(UNIT_PROGRAMS)
	@failed=; for program in $^; do \
		ESQ_ACCEL=tcg $$program 2>&1 || failed="$$failed $$program"; done; \
	[ -z "$$failed" ] || { echo "failed:$$failed"; exit 1; }

E2E ?= tests/e2e
test-e2e: $(BUILD)/esq $(TOOLS) $(PRELOADS) $(BUILD)/darwin/esq
	ESQ_TEST_BINARY=$(BUILD)/esq $(PYTHON) -m pytest $(E2E)

IN_PARALLEL := --numprocesses $(WORKERS) --dist loadfile
PARALLEL_E2E := tests/e2e $(IN_PARALLEL)
# The VMs take most of the time, so only the main job is tried on both builds.
RELEASE_E2E := tests/e2e/commands/test_exec.py --numprocesses $(WORKERS)

# What the tests need, so that downloads overlap compiling.
ready: ready-debian ready-programs

ready-debian:
	@PYTHONPATH=tests/e2e/lib $(PYTHON) -c 'import debian; debian.debian_archive("tools")'

ready-programs:
	@$(MAKE) --silent all $(TOOLS) SANITIZE=
	@$(MAKE) --silent test-programs SANITIZE=address,undefined

test:
	@$(MAKE) --no-print-directory -j$$(($(JOBS) + 1)) ready
	@$(MAKE) $(SUBMAKE) test-unit SANITIZE=address,undefined
	@$(MAKE) $(SUBMAKE) test-e2e SANITIZE= E2E='$(RELEASE_E2E)'
	@$(MAKE) $(SUBMAKE) test-e2e SANITIZE=address,undefined E2E='$(PARALLEL_E2E)'

test-slow:
	@$(MAKE) $(SUBMAKE) test-unit
	@$(MAKE) $(SUBMAKE) test-e2e E2E='$(PARALLEL_E2E) -m slow'

test-kvm:
	@$(MAKE) $(SUBMAKE) test-e2e E2E='tests/e2e/hosts/test_kvm.py -m "slow or not slow"'

test-qemu10:
	@qemu=$$(tests/qemu-backports.sh) && ESQ_QEMU=$$qemu $(MAKE) $(SUBMAKE) test-e2e \
		E2E='$(if $(filter file,$(origin E2E)),$(PARALLEL_E2E),$(E2E))'

# The first test that is left out needs inotify, and the second makes .GIT beside .git.
DARWIN_E2E := -k 'not hosts_writes_through_a_mapping and not files_that_run_code_wait' \
	$(addprefix tests/e2e/,hosts/test_darwin.py \
	commands/test_exec.py commands/test_jobs.py mounts/test_mounts.py \
	mounts/test_mount_commands.py network/test_direct.py network/test_network.py \
	network/test_ports.py network/test_proxy.py review/test_review.py \
	sandboxes/test_checkpoints.py serve/test_serve_http.py serve/test_serve_ws.py)

.PHONY: test-darwin
test-darwin: $(DARWIN_PROGRAMS) $(PRELOADS)
	ESQ_TEST_BINARY=$< ESQ_TEST_FOLDING=$${TMPDIR:-/tmp}/pytest- $(PYTHON) -m pytest \
		$(if $(filter file,$(origin E2E)),$(DARWIN_E2E) $(IN_PARALLEL),$(E2E))

# QEMU 7.2, which the other tests use, gives all emulated CPUs one thread.
MULTI_E2E := tests/e2e/commands/test_exec.py \
	tests/e2e/hosts/test_doctor.py::test_the_self_test_passes_and_leaves_the_users_things_alone \
	tests/e2e/mounts/test_mount_races.py::test_appends_on_both_sides_lose_no_byte \
	tests/e2e/sandboxes/test_checkpoints.py::test_commands_run_through_a_checkpoint_and_end_at_a_revert
test-tcg-multi: esq
	@ESQ_ACCEL=tcg ESQ_QEMU=$$(tests/qemu-backports.sh) ./esq doctor | grep tcg-multi
	@$(MAKE) $(SUBMAKE) test-qemu10 E2E='$(MULTI_E2E) $(IN_PARALLEL)'

HOSTS ?= debian-12 debian-13 ubuntu-22.04 arm64
test-hosts:
	@for host in $(HOSTS); do tests/other-hosts.sh $$host || exit; done

# The cluster has no way out, so what the tests install is fetched first.
CLUSTER_E2E := $(addprefix tests/e2e/gateway/test_,$(addsuffix .py,kubernetes access commands \
	files gateway_beyond gateway_ports sandboxes snapshots templates))
IN_CLUSTER = PYTHONPATH=tests/e2e/lib:tests/bench tests/cluster/cluster.sh \
	build/cluster-image/esq-image.tar $(PYTHON)

.PHONY: cluster-image test-cluster bench-cluster
cluster-image: esq
	PYTHONPATH=tests/e2e/lib $(PYTHON) tests/cluster/prepare.py

test-cluster: cluster-image
	$(IN_CLUSTER) -m pytest -m 'slow or not slow' \
		$(if $(filter file,$(origin E2E)),$(CLUSTER_E2E),$(E2E))

bench-cluster: cluster-image
	$(IN_CLUSTER) tests/cluster/measure.py $(BENCH)

# Fuzzing. tests/fuzz/NAME.c starts from the lines of NAME.seeds and the words of NAME.dict.
FUZZ ?= $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*.c))
FUZZ_PROGRAMS := $(FUZZ:%=$(BUILD)/tests/fuzz/%)

$(FUZZ_PROGRAMS): %: %.o $(BUILD)/libesq.a
	$(CC) $(HOST_CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LDLIBS) $(TEST_LIBS)

fuzz-runs: $(FUZZ:%=fuzz-run-%)
fuzz-run-%: $(BUILD)/tests/fuzz/%
	@mkdir -p build/corpus/$*
	@[ ! -f tests/fuzz/$*.seeds ] || split -l 1 tests/fuzz/$*.seeds build/corpus/$*/seed-
	@ESQ_ACCEL=tcg $< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=build/$*- \
		$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) build/corpus/$* >$<.log 2>&1 || \
		{ tail -n 60 $<.log; exit 1; }
	@echo "$*: $$(tail -n 1 $<.log)"

fuzz:
	@$(MAKE) $(SUBMAKE) fuzz-runs CC=clang SANITIZE=fuzzer-no-link,address,undefined

# Linting. A file's stamp stands until the file, a header of its own or the settings change.
FILES ?= cmd serve sandbox vm image mux util agent tests .ci .github completions setup.sh
LINT_FILES = $(sort $(shell find $(wildcard $(FILES)) -type f))
LINT_PYTHON = $(filter %.py,$(LINT_FILES))
LINT_TYPED = $(foreach file,$(LINT_PYTHON),$(if $(filter test_%,$(notdir $(file))),,$(file)))
LINT_SHELL = $(filter %.sh %.bash .ci/run,$(LINT_FILES))
LINT_WEB = $(filter serve/web/static/% tests/web/%.js,$(LINT_FILES))
LINT_WORKFLOWS = $(filter .github/workflows/%,$(LINT_FILES))
LINT_CC = $(CC) $(HOST_CPPFLAGS)

build/lint/agent/%: LINT_CC = $(AGENT_CC) $(AGENT_CPPFLAGS)
build/lint/util/lazy_linux.c.checked: $(BUILD)/lazy_symbols.h

build/lint/%.formatted: % .clang-format
	@mkdir -p $(@D)
	@clang-format --dry-run -Werror $<
	@touch $@

build/lint/%.checked: % .clang-tidy | build/agent/include
	@mkdir -p $(@D)
	@echo "lint $<"
	@$(LINT_CC) -O2 -Werror -MMD -MP -MT $@ -MF $@.d -S -o /dev/null $<
	@clang-tidy --quiet $< -- $(HOST_CPPFLAGS) -fno-caret-diagnostics
	@touch $@

# The npm tools and their settings are copied out, so that no node_modules lies in the sources.
WEB_TOOLS := build/lint/web
$(WEB_TOOLS)/installed: $(wildcard tests/web/*)
	@mkdir -p $(@D)
	@cp $^ $(@D)
	@cd $(@D) && npm ci --silent --ignore-scripts --no-audit --no-fund
	@touch $@

ifneq ($(filter lint-files,$(MAKECMDGOALS)),)
.PHONY: lint-includes lint-python lint-shell lint-web lint-workflows
lint-files: lint-includes lint-python lint-shell $(if $(LINT_WEB),lint-web) \
	$(if $(LINT_WORKFLOWS),lint-workflows) $(if $(filter file,$(origin FILES)),lint-circles) \
	$(patsubst %,build/lint/%.formatted,$(filter %.c %.h,$(LINT_FILES))) \
	$(patsubst %,build/lint/%.checked,$(filter-out %_$(OTHER_OS).c,$(filter %.c,$(LINT_FILES))))

lint-includes:
	@tests/includes.sh $(filter %.c %.h,$(LINT_FILES))
	@tests/portable-calls.sh $(filter %.c %.h,$(LINT_FILES))
	@tests/too-new.sh $(filter-out tests/%,$(filter %.c %.h,$(LINT_FILES)))

lint-python:
	@$(if $(LINT_PYTHON),$(PYTHON) -m ruff check --quiet $(LINT_PYTHON))
	@$(if $(LINT_PYTHON),$(PYTHON) -m ruff format --quiet --diff $(LINT_PYTHON))
	@$(if $(strip $(LINT_TYPED)),$(PYTHON) -m mypy --config-file tests/pyproject.toml $(LINT_TYPED))

lint-shell:
	@$(if $(LINT_SHELL),shellcheck $(LINT_SHELL))

lint-workflows:
	@if command -v actionlint >/dev/null; then actionlint $(LINT_WORKFLOWS); \
	else echo "not checked, since there is no actionlint: $(LINT_WORKFLOWS)"; fi

lint-web: $(WEB_TOOLS)/installed
	@$(WEB_TOOLS)/node_modules/.bin/prettier --log-level warn --print-width 100 \
		--ignore-unknown --check $(LINT_WEB)
	@$(WEB_TOOLS)/node_modules/.bin/eslint --config $(WEB_TOOLS)/eslint.config.js serve/web/static
	@$(WEB_TOOLS)/node_modules/.bin/tsc --project $(WEB_TOOLS)

-include $(patsubst %,build/lint/%.checked.d,$(filter %.c,$(LINT_FILES)))
endif

lint-circles: $(CMD_OBJ) $(LIB_OBJ) $(AGENT_OBJ)
	@$(PYTHON) tests/circles.py $(BUILD) $(CMD_OBJ) $(LIB_OBJ)
	@$(PYTHON) tests/circles.py build/agent $(AGENT_OBJ)

lint:
	@$(MAKE) $(SUBMAKE) --keep-going --output-sync lint-files

HOST_SRC = $(filter-out agent/% tests/%,$(filter %.c,$(LINT_FILES)))
.PHONY: check-hosts
check-hosts: $(BUILD)/lazy_symbols.h
	@sh tests/check-hosts.sh '$(subst ',,$(HOST_CPPFLAGS))' $(HOST_SRC)

bench: esq $(TOOLS)
	tests/venv.sh tests/bench/requirements.txt tests/bench/run.py $(BENCH) \
		$(if $(BEFORE),--before '$(BEFORE)')

soak: $(BUILD)/esq
	ESQ_TEST_BINARY=$(BUILD)/esq PYTHONPATH=tests/e2e/lib $(PYTHON) tests/soak/soak.py $(SOAK)

-include $(wildcard $(BUILD)/tests/*/*.d)
