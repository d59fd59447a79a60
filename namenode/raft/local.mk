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

check_LTLIBRARIES += tests/unit/libfakegroup.la
tests_unit_libfakegroup_la_SOURCES = \
	tests/unit/fake_disk.c tests/unit/fake_disk.h tests/unit/fake_group.c tests/unit/fake_group.h

consensus_tests = \
	tests/unit/test_journal tests/unit/test_consensus tests/unit/test_consensus_faults
consensus_test_libs = \
	tests/unit/libfakegroup.la %D%/libconsensus.la common/libcommon.la $(CMOCKA_LIBS)
check_PROGRAMS += $(consensus_tests)
TESTS += $(consensus_tests)
tests_unit_test_journal_LDADD = $(consensus_test_libs)
tests_unit_test_consensus_LDADD = $(consensus_test_libs)
tests_unit_test_consensus_faults_LDADD = $(consensus_test_libs)
