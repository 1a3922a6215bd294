# `make fuzz` builds $(BUILD)/fuzz/NAME and NAME.seeds/ from each tests/fuzz/fuzz_NAME.c.
FUZZ_TARGETS := $(patsubst tests/fuzz/fuzz_%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_MODULES := base config discovery http indexer objfile process profile report runtimes store \
		symbolizer uploader
FUZZ_OBJECTS := $(filter $(FUZZ_MODULES:%=%/%) $(FUZZ_MODULES:%=gen/%/%) heap/go/records.o \
		capture/unwind.o,$(OBJECTS))
FUZZ_OBJECTS += tests/unit/sample_profile.o
FUZZ_CFLAGS ?= -O0 -gline-tables-only
FUZZ_SANITIZE := -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all

.PHONY: fuzz
fuzz: $(FUZZ_TARGETS:%=%.seeds)

$(eval $(call object_rules,fuzz/obj,$$(CLANG) $$(FUZZ_CFLAGS) -ffunction-sections $$(FUZZ_SANITIZE)))

$(BUILD)/fuzz/obj/parsers.a: $(FUZZ_OBJECTS:%=$(BUILD)/fuzz/obj/%)
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(FUZZ_TARGETS): $(BUILD)/fuzz/%: $(addprefix $(BUILD)/fuzz/obj/,tests/fuzz/fuzz_%.o \
				  tests/fuzz/fuzz.o parsers.a)
	$(call say,LINK,$@)
	$(Q)$(CLANG) $(FUZZ_SANITIZE) -fuse-ld=lld -Wl,--gc-sections -o $@ $^ $(LIBS)

$(BUILD)/fuzz/%.seeds: $(BUILD)/fuzz/%
	$(call say,SEEDS,$@)
	$(Q)rm -rf $@ $@.new && mkdir $@.new && FUZZ_SEEDS=$(abspath $@).new $< && mv $@.new $@
