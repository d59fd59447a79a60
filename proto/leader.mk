proto_libproto_la_SOURCES += %D%/leader.c %D%/leader.h %D%/namenodes.c %D%/namenodes.h
