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

# `mount -t ashlar` looks only in /sbin, so an install into a system prefix puts a link there.
# A staged install leaves that to its package, and a private one, such as distcheck's in _inst,
# touches nothing outside its prefix.
mount_link = /sbin/mount.ashlar
is_system_wide = test -z '$(DESTDIR)' && test -w "$$(dirname '$(mount_link)')" && \
	case '$(sbindir)' in */_inst/*) false ;; /usr/* | /opt/*) ;; *) false ;; esac

install-exec-hook:
	if $(is_system_wide) && ! test '$(mount_link)' -ef '$(sbindir)/mount.ashlar'; then \
		ln -sf '$(sbindir)/mount.ashlar' '$(mount_link)'; \
	fi

uninstall-hook:
	if $(is_system_wide) && test "$$(readlink '$(mount_link)')" = '$(sbindir)/mount.ashlar'; then \
		rm -f '$(mount_link)'; \
	fi

mount_tests = tests/unit/test_cursor tests/unit/test_options tests/unit/test_window
check_PROGRAMS += $(mount_tests)
TESTS += $(mount_tests)
mount_test_libs = %D%/libmount.la common/libcommon.la $(CMOCKA_LIBS)
tests_unit_test_cursor_LDADD = $(mount_test_libs)
tests_unit_test_options_LDADD = $(mount_test_libs)
tests_unit_test_window_LDADD = $(mount_test_libs)
