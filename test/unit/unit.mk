# Read after the main Makefile. Each test_*.c is a program that holds the core and no PostgreSQL.
UNIT_HELPERS = $(filter-out test/unit/test_%,$(wildcard test/unit/*.c))

build/unit/%: test/unit/%.c $(UNIT_HELPERS) $(wildcard test/unit/*.h) $(filter src/core/%,$(OBJS))
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -Isrc/core -o $@ $(filter-out %.h,$^) $(SHLIB_LINK) -llapacke -lm
