# Benchmarks. The top Makefile includes this. BENCH_FLAGS goes to bench/overhead.py.
.PHONY: bench

bench: $(BUILD)/smolder $(BUILD)/deep-stack
	$(Q)$(AS_ROOT) $(PYTHON) bench/overhead.py --build $(BUILD) \
		--perf "$$(scripts/kernel-tool perf)" $(BENCH_FLAGS)

$(BUILD)/deep-stack: bench/deep_stack.c
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(WARNINGS) -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -o $@ $<

$(BUILD)/index-cost: $(addprefix $(BUILD)/obj/,bench/index_cost.o \
		     $(filter base/% objfile/%,$(OBJECTS)))
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(HARDEN_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/name-offsets: $(addprefix $(BUILD)/obj/,bench/name_offsets.o \
		       $(filter base/% objfile/%,$(OBJECTS)))
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(HARDEN_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
