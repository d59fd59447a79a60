consensus_generated = %D%/consensus.pb-c.c %D%/consensus.pb-c.h
BUILT_SOURCES += $(consensus_generated)
CLEANFILES += $(consensus_generated)
EXTRA_DIST += %D%/consensus.proto

noinst_LTLIBRARIES += %D%/libconsensus.la
nodist_%C%_libconsensus_la_SOURCES = $(consensus_generated)
%C%_libconsensus_la_SOURCES = \
	%D%/ballot.c %D%/ballot.h %D%/boot.c %D%/boot.h %D%/codec.c %D%/codec.h \
	%D%/consensus.c %D%/consensus.h %D%/disk.c %D%/disk.h %D%/disk_posix.c %D%/engine.c \
	%D%/journal.c %D%/journal.h %D%/journal_load.c %D%/journal_private.h %D%/private.h \
	%D%/receive.c %D%/roster.c %D%/segment.c %D%/segment.h %D%/send.c
%C%_libconsensus_la_LIBADD = $(BASE_LIBS) $(RAFT_LIBS)
