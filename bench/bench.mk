# Benchmarks. The top Makefile includes this. BENCH_FLAGS goes to each one's script.
.PHONY: bench

bench: $(BUILD)/smolder $(BUILD)/go-service $(BUILD)/receiver
	$(Q)$(AS_ROOT) $(PYTHON) bench/compare.py --build $(BUILD) \
		--perf "$$(scripts/kernel-tool perf)" --bpftool $(BPFTOOL) $(BENCH_FLAGS)

$(BUILD)/go-service: bench/comparison/go_service.go
$(BUILD)/receiver: bench/comparison/receiver.go
$(BUILD)/go-service $(BUILD)/receiver:
	$(call say,GO,$@)
	$(Q)CGO_ENABLED=0 go build -o $@ $<

.PHONY: bench-sampling
bench-sampling: $(BUILD)/smolder $(BUILD)/deep-stack
	$(Q)$(AS_ROOT) $(PYTHON) bench/overhead.py --build $(BUILD) \
		--perf "$$(scripts/kernel-tool perf)" $(BENCH_FLAGS)

.PHONY: bench-unwinders
bench-unwinders: $(BUILD)/smolder $(BUILD)/deep-stack
	$(Q)$(AS_ROOT) $(PYTHON) bench/unwinders.py --build $(BUILD) $(BENCH_FLAGS)

.PHONY: bench-python
bench-python: $(BUILD)/smolder $(BUILD)/python-peers/ok
	$(Q)$(AS_ROOT) $(PYTHON) bench/python.py --build $(BUILD) $(BENCH_FLAGS)

.PHONY: bench-scripts
bench-scripts: $(BUILD)/smolder
	$(Q)$(AS_ROOT) $(PYTHON) bench/scripts.py --build $(BUILD) $(BENCH_FLAGS)

$(BUILD)/deep-stack: bench/deep_stack.c
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(WARNINGS) -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -o $@ $<

$(BUILD)/index-cost: $(addprefix $(BUILD)/obj/,bench/index_cost.o \
		     $(LIB_OBJECTS))
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(HARDEN_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/name-offsets: $(addprefix $(BUILD)/obj/,bench/name_offsets.o \
		       $(LIB_OBJECTS))
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(HARDEN_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/stack-check: $(addprefix $(BUILD)/obj/,bench/stack_check.o \
		      $(LIB_OBJECTS))
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(HARDEN_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

.PHONY: bench-stacks
bench-stacks: $(BUILD)/stack-check
	$(Q)$< 2000 xz -T1 -c $$($(CXX) -print-prog-name=cc1plus)
	$(Q)$< 2000 sqlite3 :memory: '.read bench/orders.sql'
	$(Q)$< 2000 perl -e 'my %h; $$h{$$_} = s/(\d)/<$$1>/gr for 1 .. 300000; sort values %h'
	$(Q)$< 2000 $(PYTHON) -c 'import json; [json.loads(json.dumps([n] * 50)) for n in range(99999)]'
	$(Q)$< 2000 $$($(CXX) -print-prog-name=cc1plus) -quiet -O2 -D_GNU_SOURCE -o /dev/null \
		-imultiarch $$($(CXX) -print-multiarch) -include regex /dev/null

.PHONY: bench-heap
bench-heap: all $(BUILD)/malloc-loop $(BUILD)/stopwatch.so $(BUILD)/heap-peers/ok
	$(Q)$(AS_ROOT) $(PYTHON) bench/heap.py --build $(BUILD) $(BENCH_FLAGS)

$(BUILD)/malloc-loop: bench/malloc_loop.c
	$(call say,CC,$@)
	$(Q)$(CC) -I. $(WARNINGS) -O2 -fno-builtin -o $@ $<

$(BUILD)/stopwatch.so: bench/stopwatch.c
	$(call say,CC,$@)
	$(Q)$(CC) -I. -D_GNU_SOURCE $(WARNINGS) -O2 -shared -fPIC -o $@ $<

.PHONY: bench-delivery
bench-delivery: $(BUILD)/smolder $(BUILD)/service
	$(Q)$(AS_ROOT) $(PYTHON) bench/delivery.py --build $(BUILD) $(BENCH_FLAGS)

$(BUILD)/service: bench/service.c
	$(call say,CC,$@)
	$(Q)$(CC) -I. -D_GNU_SOURCE $(WARNINGS) -O2 -o $@ $<

.PHONY: bench-page
bench-page: $(BUILD)/smolder
	$(Q)$(PYTHON) -B bench/page.py --build $(BUILD) $(BENCH_FLAGS)

.PHONY: bench-report
bench-report: $(BUILD)/smolder $(BUILD)/make-profiles
	$(Q)$(PYTHON) bench/report.py --build $(BUILD) $(BENCH_FLAGS)

$(BUILD)/make-profiles: $(addprefix $(BUILD)/obj/,bench/make_profiles.o \
			$(filter base/% profile/% store/% gen/profile/%,$(OBJECTS)))
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(HARDEN_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

.PHONY: bench-history
bench-history: $(BUILD)/smolder $(BUILD)/make-profiles
	$(Q)$(PYTHON) -B bench/history.py --build $(BUILD) $(BENCH_FLAGS)

.PHONY: bench-offcpu
bench-offcpu: $(BUILD)/smolder $(BUILD)/ping-pong
	$(Q)$(AS_ROOT) $(PYTHON) -B bench/offcpu.py --build $(BUILD) $(BENCH_FLAGS)

$(BUILD)/ping-pong: bench/ping_pong.c
	$(call say,CC,$@)
	$(Q)$(CC) -I. -D_GNU_SOURCE $(WARNINGS) -O2 -pthread -o $@ $<

.PHONY: bench-deep
bench-deep: all
	$(Q)$(AS_ROOT) $(PYTHON) bench/deep_stacks.py --build $(BUILD) $(BENCH_FLAGS)

.PHONY: bench-jits
bench-jits: $(BUILD)/smolder $(BUILD)/async-profiler-4.6.jar
	$(Q)$(AS_ROOT) $(PYTHON) bench/compare_jits.py --build $(BUILD) \
		--async-profiler $(word 2,$^) $(BENCH_FLAGS)

$(BUILD)/async-profiler-%.jar:
	$(Q)mvn -q dependency:copy -Dartifact=tools.profiler:async-profiler:$* \
		-DoutputDirectory=$(abspath $(BUILD))
