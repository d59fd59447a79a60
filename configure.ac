AC_PREREQ([2.69])
AC_INIT([Ashlar], [0.1.0], [], [ashlar])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_CONFIG_SRCDIR([proto/local.mk])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
PKG_INSTALLDIR

PKG_CHECK_MODULES([BASE], [glib-2.0 >= 2.74 openssl >= 3.0 libprotobuf-c >= 1.4 libisal >= 2.30])
PKG_CHECK_MODULES([FUSE], [fuse3 >= 3.14])
PKG_CHECK_MODULES([LMDB], [lmdb >= 0.9.24])
PKG_CHECK_MODULES([UV], [libuv >= 1.44])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.14])
PKG_CHECK_MODULES([HTTP], [libmicrohttpd >= 0.9.75 gnutls >= 3.7])
PKG_CHECK_MODULES([CMOCKA], [cmocka >= 1.1])
PKG_CHECK_MODULES([RAFT], [raft >= 0.22.1], [],
    [AC_MSG_ERROR([libraft 0.22.1 or later is required: older versions lose acknowledged
entries. scripts/deps installs it.])])

AC_CHECK_PROG([PROTOC_C], [protoc-c], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is required (package protobuf-c-compiler)])])

CHECK_CFLAGS=
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [CHECK_CFLAGS=-Werror])
AC_ARG_WITH([sanitizer],
    [AS_HELP_STRING([--with-sanitizer=LIST], [build with -fsanitize=LIST, e.g. address,undefined])])
AS_IF([test -n "$with_sanitizer" && test "$with_sanitizer" != no],
    [CHECK_CFLAGS="$CHECK_CFLAGS -fsanitize=$with_sanitizer -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([CHECK_CFLAGS])
AM_CONDITIONAL([SANITIZE_THREADS], [test "$with_sanitizer" = thread])

AC_CONFIG_HEADERS([build-config.h])
AC_CONFIG_FILES([Makefile client/ashlar.pc])
AC_OUTPUT
