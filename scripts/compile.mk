# How sources become binaries. Included by the Makefile; new files are found by their place.

SIMD_SOURCES := $(sort $(wildcard lib/kernels/simd/*.cc))
LIB_SOURCES := $(filter-out $(SIMD_SOURCES),$(sort $(shell find lib -name '*.cc')))
TEST_SOURCES := $(sort $(shell find tests -name '*.cc'))

# A folder's sources are compiled as one unit, which is also what clang-tidy sees. With UNITS=0 each
# is compiled alone: a small change is then far quicker, and a clean build far slower.
ALONE := tests/support/main.cc
units = $(sort $(patsubst %/,$(BUILD)/units/%.cc,$(dir $(filter-out $(ALONE),$(1))))) $(filter $(ALONE),$(1))
objects = $(patsubst %.cc,$(BUILD)/obj/%.o,$(if $(filter 1,$(UNITS)),$(patsubst $(BUILD)/units/%.cc,%.unit.cc,$(call units,$(1))),$(1)))
LIB_OBJECTS := $(call objects,$(LIB_SOURCES)) \
  $(foreach isa,$(ISAS),$(SIMD_SOURCES:%.cc=$(BUILD)/obj/%.$(isa).o))
LIBRARY := $(BUILD)/libtrainyard.a

# A data file under lib/ is compiled in: `#include "lib/estimate/gpus.jsonl.inc"` is a string literal.
EMBEDDED := $(patsubst %,$(BUILD)/embedded/%.inc,$(shell find lib -name '*.jsonl' -o -name '*.yaml' -o -name '*.html'))

ifeq ($(V),0)
say = @printf '  %-5s %s\n' '$(1)' '$(2)'; mkdir -p $(@D) &&
else
say = mkdir -p $(@D) &&
endif
COMPILE = $(CXX) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CXXFLAGS) $(CXXFLAGS) -MMD -MP
LINK = $(CXX) $(CXXFLAGS) $(PROJECT_LDFLAGS) $(LDFLAGS)
FLAG_FILE := $(BUILD)/flags

# Everything is compiled or linked again when the compiler or its flags change, and only then.
FLAGS_NOW = $(COMPILE) $(TEST_CXXFLAGS) $(foreach isa,$(ISAS),$(ISA_FLAGS_$(isa)))
write_if_changed = @mkdir -p $(@D) && $(1) >$@.new && if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
$(FLAG_FILE): FORCE
	$(call write_if_changed,echo $(filter-out -Werror,$(FLAGS_NOW)))
$(BUILD)/link-flags: FORCE
	$(call write_if_changed,echo $(LINK))
$(BUILD)/units/%.cc: FORCE
	$(call write_if_changed,printf '\043include "%s"\n' $(filter-out $(ALONE),$(sort $(wildcard $*/*.cc))))
.PHONY: FORCE

$(BUILD)/embedded/%.inc: %
	$(call say,EMBED,$<) { printf 'R"embedded('; cat $<; echo ')embedded"'; } > $@

# The standard library, Abseil and Catch2 are parsed once, which halves the build.
$(BUILD)/pch/%.h: %.h
	$(call say,COPY,$<) cp $< $@
LIB_PCH := $(BUILD)/pch/lib/base/precompiled.h
TEST_PCH := $(BUILD)/pch/tests/support/precompiled.h
$(LIB_PCH).gch: $(LIB_PCH) $(FLAG_FILE)
	$(call say,PCH,$<) $(COMPILE) -x c++-header $< -o $@
$(TEST_PCH).gch: $(TEST_PCH) $(FLAG_FILE)
	$(call say,PCH,$<) $(COMPILE) $(TEST_CXXFLAGS) -x c++-header $< -o $@

$(BUILD)/obj/%.o: %.cc $(LIB_PCH).gch | $(EMBEDDED)
	$(call say,CXX,$<) $(COMPILE) -include $(LIB_PCH) -c $< -o $@
$(BUILD)/obj/tests/%.o: tests/%.cc $(TEST_PCH).gch
	$(call say,CXX,$<) $(COMPILE) $(TEST_CXXFLAGS) -include $(TEST_PCH) -c $< -o $@
$(BUILD)/obj/%.unit.o: $(BUILD)/units/%.cc $(LIB_PCH).gch | $(EMBEDDED)
	$(call say,CXX,$*) $(COMPILE) -Wno-subobject-linkage -include $(LIB_PCH) -c $< -o $@
$(BUILD)/obj/tests/%.unit.o: $(BUILD)/units/tests/%.cc $(TEST_PCH).gch
	$(call say,CXX,tests/$*) $(COMPILE) $(TEST_CXXFLAGS) -Wno-subobject-linkage -include $(TEST_PCH) -c $< -o $@
$(BUILD)/obj/tests/support/main.o: tests/support/main.cc $(FLAG_FILE)
	$(call say,CXX,$<) $(COMPILE) $(TEST_CXXFLAGS) -c $< -o $@

# Under clang's sanitizers Highway would turn on assertions, which need its library.
define simd_rule
$$(BUILD)/obj/%.$(1).o: %.cc $$(FLAG_FILE)
	$$(call say,CXX,$$< [$(1)]) $$(COMPILE) -O2 -DHWY_IS_DEBUG_BUILD=0 $$(ISA_FLAGS_$(1)) -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call simd_rule,$(isa))))

$(LIBRARY): $(LIB_OBJECTS)
	$(call say,AR,$@) rm -f $@ && $(AR) rcsT $@ $^

.SECONDEXPANSION:
$(BUILD)/bin/%: $$(call objects,$$(wildcard cmd/$$*/*.cc)) $(LIBRARY) $(BUILD)/link-flags
	$(call say,LINK,$@) $(LINK) $(filter %.o %.a,$^) $(LIBS) -o $@

# The files of the commands that draw saved records, which tests/fuzz calls.
VIEW_OBJECTS := $(patsubst %,$(BUILD)/obj/cmd/%.o,bench-loader/table_view estimate/verbs \
  eval-ckpt/records eval-ckpt/saved gen-podspec/verbs read-tensors/table_view)

CATCH3_LIBS = $(if $(wildcard /usr/include/catch2/catch_all.hpp),-lCatch2)
$(BUILD)/tests/unit: $(call objects,$(TEST_SOURCES)) $(VIEW_OBJECTS) $(LIBRARY)
	$(call say,LINK,$@) $(LINK) $^ $(CATCH3_LIBS) $(LIBS) -o $@

# The kernels need no library, so their tests can be cross-compiled.
KERNEL_TEST_SOURCES := $(wildcard tests/kernels/*.cc) tests/support/main.cc
$(BUILD)/tests/kernels: $(call objects,$(KERNEL_TEST_SOURCES)) $(filter $(BUILD)/obj/lib/kernels%,$(LIB_OBJECTS))
	$(call say,LINK,$@) $(CXX) -fopenmp -static $^ -o $@

FUZZ_SOURCES := $(filter-out %_test.cc,$(wildcard tests/fuzz/*.cc)) tests/support/memory_file_system.cc
$(BUILD)/tests/fuzz: $(call objects,$(FUZZ_SOURCES)) $(VIEW_OBJECTS) $(LIBRARY)
	$(call say,LINK,$@) $(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@

$(BUILD)/bench/peak: $(call objects,scripts/bench/peak.cc) $(LIBRARY)
	$(call say,LINK,$@) $(LINK) $^ $(LIBS) -o $@

-include $(shell find $(BUILD)/obj $(BUILD)/pch -name '*.d' 2>/dev/null)
