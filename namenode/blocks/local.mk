blocks_generated = %D%/block.pb-c.c %D%/block.pb-c.h
BUILT_SOURCES += $(blocks_generated)
CLEANFILES += $(blocks_generated)
EXTRA_DIST += %D%/block.proto

noinst_LTLIBRARIES += %D%/libblocks.la
nodist_namenode_blocks_libblocks_la_SOURCES = $(blocks_generated)
namenode_blocks_libblocks_la_SOURCES = \
	%D%/census.c %D%/compaction.c %D%/history.c %D%/locate.c %D%/manager.c %D%/manager.h \
	%D%/manager_private.h %D%/nodes.c %D%/outbox.c %D%/placement.c %D%/plan.c %D%/plan.h \
	%D%/record.c %D%/register.c %D%/repair.c %D%/report.c %D%/rewrite.c %D%/rewrite.h \
	%D%/status.c %D%/table.c %D%/table.h %D%/table_private.h %D%/transfer.c %D%/verify.c
