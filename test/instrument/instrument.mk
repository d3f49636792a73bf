# Links the extension with hooks.c. It is read before the main Makefile, through MAKEFILES or -f.
WRAPPED := $(shell awk -F , '/^WRAP/ {print $$2}' test/instrument/hooks.c)
WRAP_FLAGS = $(foreach name,$(WRAPPED) InterruptPending,-Wl,--wrap=$(name))

# PGXS takes the directory of the first makefile for that of the sources.
MAKEFILE_LIST :=

.SECONDEXPANSION:

build/instrument/%.so: test/instrument/hooks.c $$(OBJS)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -fPIC -shared -o $@ $^ $(WRAP_FLAGS) $(SHLIB_LINK)

# Under AddressSanitizer the library that is installed has the hooks too, to guard each chunk.
ifneq ($(findstring SBL_GUARD_CHUNKS,$(COPT)),)
sbl.so: private LDFLAGS_SL += $(CPPFLAGS) test/instrument/hooks.c $(WRAP_FLAGS)
sbl.so: test/instrument/hooks.c
endif
