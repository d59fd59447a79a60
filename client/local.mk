noinst_LTLIBRARIES += %D%/libclient.la
%C%_libclient_la_SOURCES = \
	%D%/attr.c \
	%D%/attr.h \
	%D%/batch.c \
	%D%/batch.h \
	%D%/cache.c \
	%D%/cache.h \
	%D%/client.h \
	%D%/commit.c \
	%D%/commit.h \
	%D%/connect.c \
	%D%/directory.c \
	%D%/directory.h \
	%D%/file.c \
	%D%/lease.c \
	%D%/lease.h \
	%D%/locate.c \
	%D%/lock.c \
	%D%/lock.h \
	%D%/lookup.c \
	%D%/lookup.h \
	%D%/meta.c \
	%D%/meta.h \
	%D%/names.c \
	%D%/names.h \
	%D%/op.c \
	%D%/op.h \
	%D%/path.c \
	%D%/rangemap.c \
	%D%/rangemap.h \
	%D%/read.c \
	%D%/read.h \
	%D%/readahead.c \
	%D%/readahead.h \
	%D%/recall.c \
	%D%/recall.h \
	%D%/session.c \
	%D%/session.h \
	%D%/splits.c \
	%D%/wait.c \
	%D%/wait.h \
	%D%/wire.c \
	%D%/wire.h \
	%D%/write.c \
	%D%/write.h \
	%D%/xattr.c
%C%_libclient_la_LIBADD = $(JANSSON_LIBS)

# What a program links to be a client. The installed library is the same code behind ashlar.h.
client_libs = %D%/libclient.la %D%/io/libio.la proto/libproto.la common/libcommon.la

lib_LTLIBRARIES += %D%/libashlar.la
include_HEADERS += %D%/ashlar.h
pkgconfig_DATA = %D%/ashlar.pc
%C%_libashlar_la_SOURCES =
%C%_libashlar_la_LIBADD = $(client_libs)
%C%_libashlar_la_LDFLAGS = -version-info 0:0:0 -no-undefined \
	-Wl,--version-script=$(srcdir)/%D%/libashlar.map
EXTRA_%C%_libashlar_la_DEPENDENCIES = %D%/libashlar.map
EXTRA_DIST += %D%/libashlar.map

client_tests = tests/unit/test_cache tests/unit/test_directory tests/unit/test_meta \
	tests/unit/test_rangemap tests/unit/test_readahead
check_PROGRAMS += $(client_tests)
TESTS += $(client_tests)
tests_unit_test_cache_LDADD = $(client_libs) $(CMOCKA_LIBS)
tests_unit_test_directory_LDADD = $(client_libs) $(CMOCKA_LIBS)
tests_unit_test_meta_LDADD = $(client_libs) $(CMOCKA_LIBS)
tests_unit_test_rangemap_LDADD = $(client_libs) $(CMOCKA_LIBS)
tests_unit_test_readahead_LDADD = $(client_libs) $(CMOCKA_LIBS)
