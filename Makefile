# Honours CC, CFLAGS, CPPFLAGS, LDFLAGS, PREFIX, DESTDIR and V=1. WERROR=1 makes warnings errors.
VERSION := 0.2.0
PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
CLANG ?= clang
PKG_CONFIG ?= pkg-config
PROTOC_C ?= protoc-c
BPFTOOL ?= $(or $(shell scripts/kernel-tool bpftool),bpftool)

# The compiler decides. Each module keeps an architecture's own code in a folder of that name.
TRIPLE := $(shell $(CC) -dumpmachine)
ARCH := $(if $(filter aarch64%,$(TRIPLE)),arm64,x86)
x86_LIBS := -lZydis
x86_HARDEN_CFLAGS := -fcf-protection=full
arm64_HARDEN_CFLAGS := -mbranch-protection=standard
arm64_PRELOAD_CFLAGS := -mno-outline-atomics

MODULES := agent base capture config discovery heap http indexer objfile process profile report \
	   runtimes store symbolizer uploader
PACKAGES := libbpf libelf libdw libprotobuf-c zlib libxxhash libseccomp liblzma libzstd \
	    jansson libdeflate
EXTRA_LIBS := -liberty $($(ARCH)_LIBS) -lm -lresolv -pthread

OTHER_ARCH := $(filter-out $(ARCH),x86 arm64)
SOURCES := $(sort $(shell find $(MODULES) -name $(OTHER_ARCH) -prune -o -name '*.c' -print))
PROTOS := $(sort $(shell find $(MODULES) -name '*.proto'))
BPF_SOURCES := bpf/programs/programs.bpf.c
PROTO_SOURCES := $(PROTOS:%.proto=$(BUILD)/gen/%.pb-c.c)
SKELETONS := $(BPF_SOURCES:%.bpf.c=$(BUILD)/gen/%.skel.h)
GENERATED := $(PROTO_SOURCES) $(SKELETONS)
OBJECTS := $(SOURCES:.c=.o) $(PROTOS:%.proto=gen/%.pb-c.o)
LIB_OBJECTS := $(filter-out agent/main.o,$(OBJECTS))

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat=2 -Wvla -Wundef \
	    -Wno-unused-parameter -Wno-missing-field-initializers $(if $(WERROR),-Werror)
ALL_CPPFLAGS := -I. -isystem $(BUILD)/gen -D_GNU_SOURCE -DSMOLDER_VERSION='"$(VERSION)"' \
		$(shell $(PKG_CONFIG) --cflags $(PACKAGES) libcurl libmicrohttpd) $(CPPFLAGS)
ALL_CFLAGS := -std=gnu11 -fsigned-char -pthread $(WARNINGS) -Wmissing-prototypes -MD -MP
# A packager's own level of _FORTIFY_SOURCE wins. It needs an optimizer.
FORTIFY := $(if $(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),, \
	   $(if $(filter-out -O0,$(filter -O%,$(CFLAGS))),-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2))
HARDEN_CFLAGS := -fPIE -fstack-protector-strong -fstack-clash-protection $($(ARCH)_HARDEN_CFLAGS) \
		 $(FORTIFY) -ffunction-sections -fdata-sections
HARDEN_LDFLAGS := -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections
LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES)) $(EXTRA_LIBS)
BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu11 -D__TARGET_ARCH_$(ARCH) -I. $(WARNINGS) \
	      -fdebug-prefix-map=$(CURDIR)=. -idirafter /usr/include/$(shell $(CC) -print-multiarch) \
	      -idirafter /usr/$(TRIPLE)/include

Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-8s %s\n' $(1) $(2))

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all install uninstall clean

all: $(BUILD)/smolder $(BUILD)/libsmolder-heap.so

$(BUILD)/smolder: $(OBJECTS:%=$(BUILD)/obj/%)
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(HARDEN_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# $(1): the folder under $(BUILD); $(2): the compiler and the flags for that flavour of object.
define object_rules
$(BUILD)/$(1)/%.o: %.c | $(GENERATED)
	$$(call say,CC,$$@)
	@mkdir -p $$(@D)
	$(Q)$(2) $$(ALL_CPPFLAGS) $$(ALL_CFLAGS) -c $$< -o $$@

$(BUILD)/$(1)/gen/%.o: $(BUILD)/gen/%.c | $(GENERATED)
	$$(call say,CC,$$@)
	@mkdir -p $$(@D)
	$(Q)$(2) $$(ALL_CPPFLAGS) -c $$< -o $$@
endef
$(eval $(call object_rules,obj,$$(CC) $$(HARDEN_CFLAGS) $$(CFLAGS)))

# The walkers lay their own structs over arrays of words.
%/runtimes/code_copy.o: ALL_CFLAGS += -fno-strict-aliasing

# The assembler reads these, so the compiler does not list them.
$(foreach flavour,obj san fuzz/obj,$(BUILD)/$(flavour)/report/flame/page.o): $(wildcard report/page/*)

# It is loaded into programs of any age, on glibc and musl, so it asks little of either. It must
# stay loaded once anything may have called it, and its unwind tables carry exceptions through it.
PRELOAD_CFLAGS := -O2 -fPIC -fno-builtin -fno-stack-protector -U_FORTIFY_SOURCE \
		  -fasynchronous-unwind-tables -fvisibility=hidden -ftls-model=initial-exec \
		  $($(ARCH)_PRELOAD_CFLAGS)
$(eval $(call object_rules,pic,$$(CC) $$(CFLAGS) $$(PRELOAD_CFLAGS)))

$(BUILD)/libsmolder-heap.so: $(patsubst %.c,$(BUILD)/pic/%.o,$(wildcard preload/*.c))
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) -shared $(LDFLAGS) -Wl,-z,defs,-z,relro,-z,now,-z,nodelete,--build-id \
		-o $@ $^

$(BUILD)/gen/%.pb-c.c: %.proto
	$(call say,PROTOC,$@)
	@mkdir -p $(@D)
	$(Q)$(PROTOC_C) --c_out=$(BUILD)/gen $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	$(call say,BPF,$@)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -c $< -o $@

# Linking leaves the DWARF behind and keeps the BTF.
$(BUILD)/gen/bpf/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(call say,SKEL,$@)
	@mkdir -p $(@D)
	$(Q)$(BPFTOOL) gen object $(<:.bpf.o=.linked.o) $<
	$(Q)$(BPFTOOL) gen skeleton $(<:.bpf.o=.linked.o) name $(*F)_bpf > $@

install: all
	install -D -m 755 $(BUILD)/smolder $(DESTDIR)$(PREFIX)/bin/smolder
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/smolder $(BUILD)/libsmolder-heap.so

uninstall:
	rm -f $(DESTDIR)$(PREFIX)/bin/smolder $(DESTDIR)$(PREFIX)/lib/smolder/libsmolder-heap.so
	rmdir $(DESTDIR)$(PREFIX)/lib/smolder 2>/dev/null || true

clean:
	rm -rf $(BUILD)

include deploy/deploy.mk tests/tests.mk tests/fuzz/fuzz.mk bench/bench.mk bench/limits.mk

-include $(shell find $(BUILD) -name '*.d' -type f 2>/dev/null)
