blocks_generated = %D%/block.pb-c.c %D%/block.pb-c.h
BUILT_SOURCES += $(blocks_generated)
CLEANFILES += $(blocks_generated)
EXTRA_DIST += %D%/block.proto

noinst_LTLIBRARIES += %D%/libblocks.la
nodist_namenode_blocks_libblocks_la_SOURCES = $(blocks_generated)
namenode_blocks_libblocks_la_SOURCES = \
	%D%/history.c %D%/manager.h %D%/record.c %D%/table.c %D%/table.h %D%/table_private.h
