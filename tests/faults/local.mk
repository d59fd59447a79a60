# What the cluster tests put under the daemons: a disk that loses power, and a clock that jumps.
noinst_PROGRAMS += %D%/volatile-disk
%C%_volatile_disk_SOURCES = %D%/disk.c %D%/media.c %D%/media.h
%C%_volatile_disk_LDADD = $(FUSE_LIBS) $(BASE_LIBS)

# Libtool makes a shared library only if it is told where that would be installed. This one is
# loaded ahead of any sanitizer, so it is built without.
noinst_LTLIBRARIES += %D%/skew.la
%C%_skew_la_SOURCES = %D%/skew.c
%C%_skew_la_LDFLAGS = -module -avoid-version -shared -rpath $(libdir)
%C%_skew_la_CFLAGS = -Wall -Wextra
