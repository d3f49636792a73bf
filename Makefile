EXTENSION = sbl
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" sbl.control)

MODULE_big = sbl
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/core/*.c src/pg/*.c)))
DATA_built = sbl--$(EXTVERSION).sql
# `override`, because benchmarks take a DATA argument too.
override DATA = $(wildcard sql/upgrade/sbl--*.sql)

REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=sbl --encoding=UTF8 --no-locale

# A backend must have one thread, so prefer Debian's serial OpenBLAS. An old-style rpath also
# reaches the BLAS and LAPACK that the unit tests' LAPACKE loads, which could be the threaded ones.
MULTIARCH := $(shell $(CC) -print-multiarch 2>/dev/null)
SERIAL_BLAS := $(wildcard /usr/lib/$(MULTIARCH)/openblas-serial)
ifneq ($(SERIAL_BLAS),)
BLAS_CFLAGS ?= -isystem /usr/include/$(MULTIARCH)/openblas-serial
BLAS_LIBS ?= -L$(SERIAL_BLAS) -Wl,--disable-new-dtags,-rpath,$(SERIAL_BLAS) -lopenblas
else
BLAS_CFLAGS ?= $(shell pkg-config --cflags openblas 2>/dev/null)
BLAS_LIBS ?= $(shell pkg-config --libs openblas 2>/dev/null || echo -lopenblas)
endif

PG_CPPFLAGS = -Isrc $(BLAS_CFLAGS)
# -fopenmp-simd only honours the pragmas that let a sum be vectorised; it starts no threads.
PG_CFLAGS = -std=gnu11 -Wno-declaration-after-statement -fno-semantic-interposition -fopenmp-simd \
	-fno-math-errno -fno-trapping-math -MMD -MP
SHLIB_LINK = $(BLAS_LIBS) -lm -Wl,--version-script=src/pg/exports.map
EXTRA_CLEAN = $(OBJS:.o=.d) build/unit

override with_llvm = no
PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

src/core/%.o: override CFLAGS += -O3 -fvisibility=hidden
src/pg/numbers.o: override CFLAGS += -O3

$(DATA_built): $(sort $(wildcard sql/install/*.sql))
	cat $^ > $@

dist:
	git archive --format=zip --prefix=sbl-$(EXTVERSION)/ -o sbl-$(EXTVERSION).zip HEAD

.PHONY: dist

$(OBJS): Makefile
-include $(OBJS:.o=.d)
