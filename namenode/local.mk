noinst_LTLIBRARIES += %D%/libnamenode.la
%C%_libnamenode_la_SOURCES = \
	%D%/batcher.c %D%/batcher.h \
	%D%/call.c %D%/call.h %D%/changes.c %D%/changes.h %D%/cluster.c %D%/cluster.h \
	%D%/dispatch.c %D%/dispatch.h %D%/gateways.c %D%/gateways.h %D%/leader.c %D%/leader.h \
	%D%/lease.c %D%/lease.h %D%/lease_private.h %D%/link.c %D%/link.h \
	%D%/locking.c %D%/locking.h %D%/loop.c %D%/loop.h \
	%D%/member.c %D%/member.h %D%/membership.c %D%/membership.h \
	%D%/peers.c %D%/peers.h \
	%D%/reads.c %D%/reads.h %D%/recall.c %D%/recall.h %D%/server.c %D%/server.h \
	%D%/session.c %D%/session.h %D%/shipping.c %D%/shipping.h %D%/storage.c %D%/storage.h \
	%D%/trash.c %D%/trash.h

namenode_libraries = %D%/libnamenode.la %D%/raft/libconsensus.la %D%/state/libstate.la \
	%D%/blocks/libblocks.la proto/libproto.la common/libcommon.la \
	$(UV_LIBS) $(RAFT_LIBS) $(LMDB_LIBS) $(BASE_LIBS)

bin_PROGRAMS += bin/ashlar-namenode
bin_ashlar_namenode_SOURCES = %D%/main.c
bin_ashlar_namenode_LDADD = $(namenode_libraries)

dist_man_MANS += man/ashlar-namenode.8

namenode_tests = tests/unit/test_lease tests/unit/test_member
check_PROGRAMS += $(namenode_tests)
TESTS += $(namenode_tests)
tests_unit_test_lease_LDADD = $(namenode_libraries) $(CMOCKA_LIBS)
tests_unit_test_member_LDADD = $(namenode_libraries) $(CMOCKA_LIBS)
