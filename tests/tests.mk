# Tests and checks. The top Makefile includes this.
PYTHON ?= /usr/bin/python3
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_OBJECTS := $(patsubst %.c,%.o,$(wildcard tests/unit/*.c))
C_FILES = $(shell find $(wildcard $(MODULES) bpf deploy preload tests bench) -name '*.[ch]')
SHELL_FILES := .ci/run $(wildcard scripts/*) $(addprefix tests/guest/,apt-in fetch-kernel fetch-sysroot init)
SHELL_FILES += tests/run-lanes tests/system/fetch-runtimes tests/system/fetch-pythons bench/with-cpus
SHELL_FILES += tests/guest/fetch-debian deploy/build-image deploy/render-manifest \
	       $(addprefix deploy/debian/,build postinst prerm postrm)
GUEST_KERNELS := 6.1 6.12

# Without SUDO_UID, smolder runs commands as root, as it does when root starts it. PATH finds go.
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo) env -u SUDO_UID -u SUDO_GID \
	  PATH="$$PATH:/usr/sbin:/sbin" PYTHONDONTWRITEBYTECODE=1

.PHONY: test unit-test guest-kernels format

PYTEST = $(AS_ROOT) CI="$$CI" TEST_SMOLDER=$(abspath $(BUILD))/smolder $(PYTHON) -m pytest
SANITIZED := $(BUILD)/unit-tests $(if $(filter-out tests/system% tests/unit%,$(or $(TESTS),all)),fuzz)

test: all deb image $(BUILD)/inject-rounds $(BUILD)/walker-check guest-kernels $(BUILD)/python/ok \
      arm64-bpf one-python one-jdk $(if $(TESTS),$(SANITIZED))
ifeq ($(TESTS),)
	$(Q)tests/run-lanes '$(MAKE) $(SANITIZED)' $(PYTEST) $(PYTEST_FLAGS)
else
	$(Q)$(PYTEST) $(PYTEST_FLAGS) $(TESTS)
endif

# What only the tests marked all_guests need goes among the prerequisites of this target.
.PHONY: test-guests more-guest-kernels
test-guests: all deb image guest-kernels more-guest-kernels arm64 arm64-jits $(BUILD)/python/ok
	$(Q)$(AS_ROOT) CI="$$CI" TEST_SMOLDER=$(abspath $(BUILD))/smolder \
		$(PYTHON) -m pytest --all-guests $(PYTEST_FLAGS) tests/guest

.PHONY: test-long
test-long: all
	$(Q)$(AS_ROOT) CI=true TEST_SMOLDER=$(abspath $(BUILD))/smolder \
		$(PYTHON) -m pytest --long -m long $(PYTEST_FLAGS) tests/system

JITS := openjdk-8 openjdk-11 openjdk-21 openjdk-25 nodejs-18 nodejs-22 nodejs-24 nodejs-26 \
	dotnet-8 dotnet-9 dotnet-10
.PHONY: test-jits one-jdk
test-jits: all $(BUILD)/python/ok
	$(Q)tests/system/fetch-runtimes $(abspath $(BUILD))/runtimes $(JITS)
	$(Q)$(AS_ROOT) CI=true TEST_SMOLDER=$(abspath $(BUILD))/smolder \
		$(PYTHON) -m pytest --all-jits $(PYTEST_FLAGS) tests/system/test_hotspot.py \
		tests/system/test_v8.py tests/system/test_running_jits.py tests/system/test_dotnet.py

# For virtual threads. Its tests are skipped if it cannot be had.
one-jdk:
	$(Q)timeout 90 tests/system/fetch-runtimes $(abspath $(BUILD))/runtimes openjdk-21 || true

.PHONY: test-kubernetes
test-kubernetes: all
	$(Q)$(AS_ROOT) CI=true TEST_SMOLDER=$(abspath $(BUILD))/smolder \
		$(PYTHON) -m pytest --real-api-server $(PYTEST_FLAGS) tests/system/test_real_api_server.py

.PHONY: test-pythons one-python
test-pythons: all $(BUILD)/walker-check $(BUILD)/python-peers/ok
	$(Q)tests/system/fetch-pythons $(abspath $(BUILD))/pythons 3.9 3.10 3.11 3.12 3.13 3.14 \
		3.15 3.13t 3.14t
	$(Q)$(AS_ROOT) CI=true TEST_SMOLDER=$(abspath $(BUILD))/smolder \
		$(PYTHON) -m pytest --all-pythons $(PYTEST_FLAGS) tests/system/test_python*.py

.PHONY: test-scripts
test-scripts: all $(BUILD)/walker-check
	$(Q)tests/system/fetch-runtimes $(abspath $(BUILD))/runtimes php-7.4 php-8.0 php-8.1 \
		php-8.5 ruby-3.2 ruby-3.3 ruby-3.4 ruby-4.0 perl-5.30 perl-5.32 perl-5.44
	$(Q)$(AS_ROOT) CI=true TEST_STOPS=$(or $(STOPS),2500) TEST_SMOLDER=$(abspath $(BUILD))/smolder \
		$(PYTHON) -m pytest --all-scripts $(PYTEST_FLAGS) tests/system/test_script*.py

# Its tests are skipped if it cannot be had.
one-python:
	$(Q)timeout 60 tests/system/fetch-pythons $(abspath $(BUILD))/pythons 3.14 || true

more-guest-kernels:
	$(Q)tests/guest/fetch-kernel $(BUILD)/guest 5.10@bullseye 6.1-arm64@bookworm \
		6.12-arm64-16k@trixie

# Cross-compiles into $(BUILD)/arm64, against Debian's packages, which it unpacks but does not install.
.PHONY: arm64 arm64-bpf arm64-jits
ARM64_ROOT = $(abspath $(BUILD))/guest/sysroot-arm64
arm64:
	$(Q)tests/guest/fetch-sysroot $(BUILD)/guest busybox-static libc6-dev libbpf-dev libelf-dev \
		libdw-dev libprotobuf-c-dev zlib1g-dev libxxhash-dev libseccomp-dev \
		liblzma-dev libzstd-dev libjansson-dev libdeflate-dev libiberty-dev \
		libcurl4-openssl-dev libmicrohttpd-dev libncurses-dev libstdc++6 sqlite3
	$(Q)$(MAKE) --no-print-directory BUILD=$(BUILD)/arm64 all $(BUILD)/arm64/inject-rounds \
		CC='aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)' \
		PKG_CONFIG='PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) \
			PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig pkg-config'

# This needs no cross-compiler.
arm64-bpf:
	$(Q)$(MAKE) --no-print-directory ARCH=arm64 BUILD=$(BUILD)/arm64 \
		$(BPF_SOURCES:%.c=$(BUILD)/arm64/%.o)

$(BUILD)/python/ok: tests/requirements.txt
$(BUILD)/python-peers/ok: bench/requirements.txt
$(BUILD)/heap-peers/ok: bench/heap-requirements.txt
$(BUILD)/python/ok $(BUILD)/python-peers/ok $(BUILD)/heap-peers/ok:
	$(call say,PIP,$<)
	$(Q)$(PYTHON) -m pip install --quiet --disable-pip-version-check \
		--no-deps --upgrade --target $(@D) -r $<
	@touch $@

guest-kernels:
	$(Q)tests/guest/fetch-kernel $(BUILD)/guest $(GUEST_KERNELS)

$(eval $(call object_rules,san,$$(CC) $$(SANITIZE)))

# tests/unit/test_arm64.c runs these beside their x86-64 counterparts.
ARM64_TESTED := indexer/rows/arm64/frame.o indexer/rows/arm64/cfi_row.o
$(BUILD)/san/indexer/rows/arm64/%.o: ALL_CPPFLAGS += -D__TARGET_ARCH_arm64 -Dcfi_row_add=arm64_cfi_row_add

$(BUILD)/unit-tests: $(addprefix $(BUILD)/san/,$(LIB_OBJECTS) $(ARM64_TESTED) $(UNIT_OBJECTS))
	$(call say,LINK,$@)
	$(Q)$(CC) $(SANITIZE) -o $@ $^ $(LIBS)

$(BUILD)/inject-rounds: $(BUILD)/obj/tests/system/inject_rounds.o
$(BUILD)/walker-check: $(BUILD)/obj/tests/system/walker_check.o
$(BUILD)/walker-check: private LIBS += -Wl,--wrap=target_memory_read_some
$(BUILD)/inject-rounds $(BUILD)/walker-check: $(addprefix $(BUILD)/obj/,$(LIB_OBJECTS))
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(HARDEN_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

unit-test: $(BUILD)/unit-tests
	$(BUILD)/unit-tests

format:
	$(Q)clang-format -i $(C_FILES)

.PHONY: settings-page
settings-page: $(BUILD)/unit-tests
	UPDATE_DOCS=1 $(BUILD)/unit-tests settings_page_matches_the_table

.PHONY: lint lint-format lint-tidy lint-python lint-shell lint-page
lint: lint-format lint-tidy lint-python lint-shell lint-page

lint-format:
	$(Q)clang-format --dry-run --Werror $(C_FILES)

lint-python:
	$(Q)$(PYTHON) -m flake8
	$(Q)$(PYTHON) -m mypy --strict --cache-dir $(BUILD)/mypy \
		$(shell find . -name '*.py' -not -path './tests/*' -not -path './$(BUILD)/*')

lint-shell:
	$(Q)shellcheck $(SHELL_FILES)

# Only Debian's own node looks for modules where Debian puts them.
lint-page:
	$(Q)NODE_PATH=/usr/share/nodejs eslint --format unix report/page
	$(Q)tsc --project report/page

# A stamp for each file, so that -j spreads the work and a second run checks only what changed.
lint-tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

# How far the analyzer follows each function. Its own default, 225000, takes four times as long.
TIDY_NODES ?= 40000
TIDY_FLAGS = $(ALL_CPPFLAGS) -std=gnu11
$(BUILD)/tidy/bpf/%.ok: TIDY_FLAGS = $(BPF_CFLAGS)
$(BUILD)/tidy/tests/system/programs/python_layout.ok: TIDY_FLAGS += -isystem \
	$(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
$(BUILD)/tidy/tests/system/programs/scripts/%.ok: TIDY_FLAGS += $(subst -I,-isystem , \
	$(shell php-config --includes; $(PKG_CONFIG) --cflags ruby; \
		perl -MConfig -e 'print "-I$$Config{archlibexp}/CORE"'))
$(BUILD)/tidy/heap/inject/arm64/arch.ok: TIDY_FLAGS = -I. -D_GNU_SOURCE -std=gnu11 --target=aarch64-linux-gnu \
	-isystem /usr/aarch64-linux-gnu/include
$(BUILD)/tidy/indexer/code/arm64/%.ok $(BUILD)/tidy/indexer/rows/arm64/%.ok \
$(BUILD)/tidy/runtimes/go/indexer/arm64/%.ok:\
	 TIDY_FLAGS += -D__TARGET_ARCH_arm64

$(BUILD)/tidy/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES)) | $(GENERATED)
	$(call say,TIDY,$<)
	@mkdir -p $(@D)
	$(Q)clang-tidy --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)
	@touch $@

arm64-jits:
	$(Q)tests/guest/fetch-sysroot $(BUILD)/guest/jits openjdk-17-jre-headless nodejs
