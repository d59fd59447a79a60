# Each cmocka test is registered beside the code that it tests; scripts/test runs the rest.
EXTRA_DIST += %D%/count.py %D%/cluster \
	scripts/apt.sh scripts/common.sh scripts/deps scripts/quickstart scripts/test
CLEANFILES += cluster-tests.xml

check_PROGRAMS += %D%/library/library_client
%C%_library_library_client_LDADD = $(client_libs)

# The long cluster tests. SOAK_FLAGS goes to pytest, as in: make soak SOAK_FLAGS='-k model'
.PHONY: soak
soak: all %D%/library/library_client
	$(srcdir)/scripts/deps test soak
	cd $(srcdir)/%D%/cluster && ASHLAR_BUILD=$(abs_builddir) \
		/usr/bin/python3 -B -m pytest -v -m soak $(SOAK_FLAGS)

dist-hook:
	find $(distdir)/%D% -name __pycache__ -prune -exec rm -r {} +

include tests/fuzz/local.mk
include tests/sim/local.mk
include tests/threads/local.mk
