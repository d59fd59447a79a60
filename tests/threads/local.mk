# Every program links libcommon, and so gets the wrappers.
if SANITIZE_THREADS
common_libcommon_la_SOURCES += %D%/glib_sync.c
wrapped_glib_calls := $(shell sed -n 's/^WRAP(\(.*\));/\1/p' $(srcdir)/%D%/glib_sync.c)
AM_CFLAGS += $(wrapped_glib_calls:%=-Wl,--wrap=%)
endif

.PHONY: soak-threads
soak: $(if $(SOAK_FLAGS),,soak-threads)
soak-threads:
	$(srcdir)/scripts/test --threads
