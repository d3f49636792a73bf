# The extension, the hooks and libFuzzer in one library. Read after instrument.mk and the Makefile.
FUZZ_RUNTIME = $(shell clang -print-runtime-dir)/libclang_rt.fuzzer_no_main-$(shell uname -m).a
FUZZ_FLAGS = -std=gnu11 -O1 -gline-tables-only -fPIC -fwrapv -fopenmp-simd -w -MMD -MP \
	-DSBL_GUARD_CHUNKS -fsanitize=address,undefined -fno-sanitize-recover=all -shared-libasan
FUZZ_OBJECTS = $(addprefix build/fuzz/,$(OBJS) test/fuzz/driver.o test/fuzz/mutator.o \
	test/instrument/hooks.o)

.PHONY: fuzzer
fuzzer: build/fuzz/sbl.so $(DATA_built)

# Tracing comparisons finds lengths and tags in a decoder, but would only slow the mathematics.
build/fuzz/src/pg/%.o: FUZZ_FLAGS += -fsanitize=fuzzer-no-link
build/fuzz/src/core/%.o: FUZZ_FLAGS += -fsanitize-coverage=inline-8bit-counters,pc-table

build/fuzz/%.o: %.c
	mkdir -p $(@D)
	clang $(FUZZ_FLAGS) $(CPPFLAGS) -c -o $@ $<

# -Bsymbolic sends the coverage calls to libFuzzer, not to the stubs in the sanitizer's runtime.
build/fuzz/sbl.so: $(FUZZ_OBJECTS)
	clang $(FUZZ_FLAGS) -shared -o $@ $^ -Wl,-Bsymbolic $(WRAP_FLAGS) $(FUZZ_RUNTIME) -lstdc++ \
		$(SHLIB_LINK)

-include $(FUZZ_OBJECTS:.o=.d)
