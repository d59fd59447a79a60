noinst_LTLIBRARIES += %D%/libdatanode.la
datanode_libdatanode_la_SOURCES = \
	%D%/caller.c %D%/caller.h %D%/catalog.c %D%/catalog.h %D%/chain.c %D%/chain.h \
	%D%/copy.c %D%/copy.h %D%/datanode.c %D%/datanode.h %D%/draft.c %D%/draft.h \
	%D%/fetch.c %D%/fetch.h %D%/folder.c %D%/folder.h %D%/gate.c %D%/gate.h \
	%D%/history.c %D%/history.h %D%/news.c %D%/news.h %D%/parts.c %D%/parts.h \
	%D%/reads.c %D%/reads.h %D%/record.c %D%/record.h %D%/serve.c %D%/serve.h \
	%D%/server.c %D%/server.h %D%/space.c %D%/space.h %D%/store.c %D%/store.h \
	%D%/tasks.c %D%/tasks.h %D%/uplink.c %D%/uplink.h %D%/verify.c %D%/verify.h \
	%D%/warden.c %D%/warden.h

datanode_libs = %D%/libdatanode.la proto/libproto.la common/libcommon.la

bin_PROGRAMS += bin/ashlar-datanode
bin_ashlar_datanode_SOURCES = %D%/main.c
bin_ashlar_datanode_LDADD = $(datanode_libs)
dist_man_MANS += man/ashlar-datanode.8

datanode_tests = tests/unit/test_datanode_chain tests/unit/test_datanode_decisions \
	tests/unit/test_datanode_store
check_PROGRAMS += $(datanode_tests)
TESTS += $(datanode_tests)
tests_unit_test_datanode_chain_SOURCES = \
	tests/unit/test_datanode_chain.c tests/unit/datanode_rig.c tests/unit/datanode_rig.h
tests_unit_test_datanode_chain_LDADD = $(datanode_libs) $(CMOCKA_LIBS)
tests_unit_test_datanode_decisions_LDADD = $(datanode_libs) $(CMOCKA_LIBS)
tests_unit_test_datanode_store_LDADD = $(datanode_libs) $(CMOCKA_LIBS)
tests_unit_test_datanode_store_LDFLAGS = -Wl,--wrap=files_pwrite,--wrap=fdatasync,--wrap=fsync
