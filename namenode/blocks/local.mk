blocks_generated = %D%/block.pb-c.c %D%/block.pb-c.h
BUILT_SOURCES += $(blocks_generated)
CLEANFILES += $(blocks_generated)
EXTRA_DIST += %D%/block.proto

noinst_LTLIBRARIES += %D%/libblocks.la
nodist_namenode_blocks_libblocks_la_SOURCES = $(blocks_generated)
namenode_blocks_libblocks_la_SOURCES = \
	%D%/census.c %D%/compaction.c %D%/history.c %D%/locate.c %D%/manager.c %D%/manager.h \
	%D%/manager_private.h %D%/nodes.c %D%/outbox.c %D%/placement.c %D%/plan.c %D%/plan.h \
	%D%/record.c %D%/recovery.c %D%/register.c %D%/repair.c %D%/report.c %D%/rewrite.c %D%/rewrite.h \
	%D%/status.c %D%/table.c %D%/table.h %D%/table_private.h %D%/transfer.c %D%/verify.c

check_LTLIBRARIES += tests/unit/libblockrig.la
tests_unit_libblockrig_la_SOURCES = \
	tests/unit/block_rig.c tests/unit/block_rig.h tests/unit/block_rig_client.c \
	tests/unit/block_rig_node.c
blocks_test_libs = \
	tests/unit/libblockrig.la namenode/state/libstate.la %D%/libblocks.la proto/libproto.la \
	common/libcommon.la $(CMOCKA_LIBS)

blocks_tests = \
	tests/unit/test_block_table tests/unit/test_block_placement tests/unit/test_block_reports \
	tests/unit/test_block_repair tests/unit/test_block_compaction
check_PROGRAMS += $(blocks_tests)
TESTS += $(blocks_tests)
tests_unit_test_block_table_LDADD = $(blocks_test_libs)
tests_unit_test_block_placement_LDADD = $(blocks_test_libs)
tests_unit_test_block_reports_LDADD = $(blocks_test_libs)
tests_unit_test_block_repair_LDADD = $(blocks_test_libs)
tests_unit_test_block_compaction_LDADD = $(blocks_test_libs)
