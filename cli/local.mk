bin_PROGRAMS += bin/ashlar
bin_ashlar_SOURCES = \
	%D%/admin.c %D%/admin.h %D%/command.c %D%/command.h %D%/enroll.c %D%/init.c \
	%D%/hadoop_conf.c %D%/token.c %D%/token.h \
	%D%/local.c %D%/local.h %D%/local_down.c %D%/local_up.c %D%/main.c \
	%D%/process.c %D%/process.h %D%/status.c %D%/table.c %D%/table.h \
	%D%/fsck.c %D%/locate.c %D%/place.c %D%/place.h
bin_ashlar_SOURCES += %D%/map.c %D%/splits.c %D%/task.c %D%/progress.c %D%/progress.h
bin_ashlar_SOURCES += %D%/namenode.c %D%/recover.c
bin_ashlar_LDADD = cli/map/libmap.la $(client_libs) $(JANSSON_LIBS)

include cli/map/local.mk
include cli/copy/local.mk
