# The decisions that need neither the kernel nor a cluster.
noinst_LTLIBRARIES += %D%/libmount.la
%C%_libmount_la_SOURCES = \
	%D%/cursor.c %D%/cursor.h %D%/options.c %D%/options.h %D%/window.c %D%/window.h

sbin_PROGRAMS += sbin/mount.ashlar
sbin_mount_ashlar_SOURCES = \
	%D%/attrs.c %D%/background.c %D%/background.h %D%/files.c %D%/handle.c %D%/handle.h \
	%D%/kernel.c %D%/kernel.h %D%/listing.c %D%/locks.c %D%/locks.h %D%/main.c %D%/mount.h \
	%D%/names.c %D%/operations.c %D%/operations.h %D%/recalls.c %D%/recalls.h \
	%D%/request.c %D%/request.h %D%/serve.c %D%/serve.h
sbin_mount_ashlar_LDADD = %D%/libmount.la $(client_libs) $(FUSE_LIBS)

mount_tests = tests/unit/test_cursor tests/unit/test_options tests/unit/test_window
check_PROGRAMS += $(mount_tests)
TESTS += $(mount_tests)
mount_test_libs = %D%/libmount.la common/libcommon.la $(CMOCKA_LIBS)
tests_unit_test_cursor_LDADD = $(mount_test_libs)
tests_unit_test_options_LDADD = $(mount_test_libs)
tests_unit_test_window_LDADD = $(mount_test_libs)
