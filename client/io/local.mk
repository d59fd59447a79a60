noinst_LTLIBRARIES += %D%/libio.la
client_io_libio_la_SOURCES = \
	%D%/buffers.c %D%/buffers.h %D%/health.c %D%/health.h %D%/janitor.c %D%/janitor.h \
	%D%/pool.c %D%/pool.h \
	%D%/driver.c %D%/lane.c %D%/lane.h %D%/opener.c %D%/sink.c %D%/sink.h \
	%D%/plan.c %D%/plan.h %D%/writer.c %D%/writer.h \
	%D%/stash.c %D%/stash.h %D%/fetch.c %D%/fetch.h %D%/handles.c %D%/handles.h \
	%D%/inlet.c %D%/inlet.h %D%/reader.c %D%/reader.h %D%/source.c %D%/source.h
client_io_libio_la_LIBADD = $(BASE_LIBS)

io_tests = tests/unit/test_io_stash tests/unit/test_io_health tests/unit/test_io_plan
io_test_libs = %D%/libio.la proto/libproto.la common/libcommon.la $(CMOCKA_LIBS)
check_PROGRAMS += $(io_tests)
TESTS += $(io_tests)
tests_unit_test_io_stash_LDADD = $(io_test_libs)
tests_unit_test_io_health_LDADD = $(io_test_libs)
tests_unit_test_io_plan_LDADD = $(io_test_libs)
