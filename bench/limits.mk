# The daemon under abuse: see docs/limits.md. The top Makefile includes this.
.PHONY: bench-cpus bench-stress soak soak-sanitized

bench-cpus: $(BUILD)/smolder $(BUILD)/many-cpus.so
	$(Q)$(AS_ROOT) $(PYTHON) bench/cpus.py --build $(BUILD) $(BENCH_FLAGS)

$(BUILD)/many-cpus.so: bench/many_cpus.c
	$(call say,CC,$@)
	$(Q)$(CC) -D_GNU_SOURCE $(WARNINGS) -O2 -shared -fPIC -o $@ $<

bench-stress: $(BUILD)/smolder $(BUILD)/stress-load
	$(Q)$(AS_ROOT) $(PYTHON) bench/stress.py --build $(BUILD) $(BENCH_FLAGS)

$(BUILD)/stress-load: bench/stress_load.c
	$(call say,CC,$@)
	$(Q)$(CC) -I. -D_GNU_SOURCE $(WARNINGS) -O2 -g -pthread -fomit-frame-pointer \
		-fno-optimize-sibling-calls -fno-ipa-icf -Wl,--build-id -o $@ $<

SOAK_LOADS := $(BUILD)/libsmolder-heap.so $(BUILD)/soak-load $(BUILD)/soak-go

soak: $(BUILD)/smolder $(SOAK_LOADS)
	$(Q)$(AS_ROOT) $(PYTHON) bench/soak.py --build $(BUILD) $(BENCH_FLAGS)

soak-sanitized: $(BUILD)/smolder-sanitized $(SOAK_LOADS)
	$(Q)$(AS_ROOT) $(PYTHON) bench/soak.py --build $(BUILD) --sanitized --minutes 5 $(BENCH_FLAGS)

$(BUILD)/smolder-sanitized: $(OBJECTS:%=$(BUILD)/san/%)
	$(call say,LINK,$@)
	$(Q)$(CC) $(SANITIZE) -o $@ $^ $(LIBS)

$(BUILD)/soak-load: bench/soak_load.c
	$(call say,CC,$@)
	$(Q)$(CC) -I. -D_GNU_SOURCE $(WARNINGS) -O2 -g -pthread -fno-builtin -Wl,--build-id -o $@ $<

$(BUILD)/soak-go: bench/soak_go.go
	$(call say,GO,$@)
	$(Q)CGO_ENABLED=0 go build -o $@ $<
