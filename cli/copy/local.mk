bin_ashlar_SOURCES += cli/cp.c %D%/item.c %D%/item.h %D%/node.c %D%/side.h %D%/side_cluster.c \
	%D%/side_local.c %D%/tree.c %D%/tree.h
