noinst_LTLIBRARIES += %D%/libcommon.la
common_libcommon_la_SOURCES = \
	%D%/address.c %D%/address.h %D%/bytes.h %D%/clock.c %D%/clock.h %D%/crc.c %D%/crc.h \
	%D%/datadir.c %D%/datadir.h %D%/error.c %D%/error.h %D%/files.c %D%/files.h \
	%D%/log.c %D%/log.h %D%/program.c %D%/program.h %D%/settings.c %D%/settings.h \
	%D%/units.c %D%/units.h
common_libcommon_la_LIBADD = $(BASE_LIBS)
