# Tests and checks. The top Makefile includes this.
PYTHON ?= /usr/bin/python3
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_OBJECTS := $(patsubst %.c,%.o,$(wildcard tests/unit/*.c))
C_FILES = $(shell find $(wildcard $(MODULES) bpf preload tests bench) -name '*.[ch]')

.PHONY: unit-test format

$(eval $(call object_rules,san,$$(CC) $$(SANITIZE)))

$(BUILD)/unit-tests: $(addprefix $(BUILD)/san/,$(LIB_OBJECTS) $(UNIT_OBJECTS))
	$(call say,LINK,$@)
	$(Q)$(CC) $(SANITIZE) -o $@ $^ $(LIBS)

unit-test: $(BUILD)/unit-tests
	$(BUILD)/unit-tests

format:
	$(Q)clang-format -i $(C_FILES)

.PHONY: settings-page
settings-page: $(BUILD)/unit-tests
	UPDATE_DOCS=1 $(BUILD)/unit-tests settings_page_matches_the_table

$(BUILD)/index-cost: $(addprefix $(BUILD)/obj/,bench/index_cost.o \
		     $(filter base/% objfile/%,$(OBJECTS)))
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(HARDEN_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
