# One make for the whole tree: each folder's local.mk appends to these lists. Programs are linked
# into bin/ and sbin/, so that they find each other in a build tree as they do once installed.
AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -include build-config.h \
	-I$(top_srcdir) -I$(top_builddir) \
	$(BASE_CFLAGS) $(FUSE_CFLAGS) $(LMDB_CFLAGS) $(UV_CFLAGS) $(JANSSON_CFLAGS) $(RAFT_CFLAGS) \
	$(HTTP_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	$(CHECK_CFLAGS)

bin_PROGRAMS =
sbin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
include_HEADERS =
dist_man_MANS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =
TESTS =

include common/local.mk
include proto/local.mk
include namenode/raft/local.mk
include namenode/state/local.mk
include namenode/blocks/local.mk
include namenode/local.mk
include datanode/local.mk
include client/io/local.mk
include client/local.mk
include fuse-client/local.mk
include cli/local.mk
include gateway/local.mk
include tests/local.mk
include tests/faults/local.mk
include man/local.mk
include bench/local.mk
EXTRA_DIST += README.md docs
