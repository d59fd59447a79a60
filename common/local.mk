noinst_LTLIBRARIES += %D%/libcommon.la
common_libcommon_la_SOURCES = \
	%D%/address.c %D%/address.h %D%/bytes.h %D%/clock.c %D%/clock.h %D%/crc.c %D%/crc.h \
	%D%/datadir.c %D%/datadir.h %D%/error.c %D%/error.h %D%/files.c %D%/files.h \
	%D%/log.c %D%/log.h %D%/program.c %D%/program.h %D%/settings.c %D%/settings.h \
	%D%/units.c %D%/units.h
common_libcommon_la_LIBADD = $(BASE_LIBS)

common_tests = tests/unit/test_files tests/unit/test_settings
common_test_libs = %D%/libcommon.la $(CMOCKA_LIBS)
check_PROGRAMS += $(common_tests)
TESTS += $(common_tests)
tests_unit_test_files_LDADD = $(common_test_libs)
tests_unit_test_settings_LDADD = $(common_test_libs)
EXTRA_DIST += tests/unit/fixture.h
