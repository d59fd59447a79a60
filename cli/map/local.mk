map_generated = %D%/job.pb-c.c %D%/job.pb-c.h
BUILT_SOURCES += $(map_generated)
CLEANFILES += $(map_generated)
EXTRA_DIST += %D%/job.proto

noinst_LTLIBRARIES += %D%/libmap.la
nodist_%C%_libmap_la_SOURCES = $(map_generated)
%C%_libmap_la_SOURCES = \
	%D%/engine.h %D%/engine_local.c %D%/engine_python.c %D%/feed.c %D%/feed.h \
	%D%/filter.c %D%/filter.h %D%/gunzip.c %D%/gunzip.h %D%/job.c %D%/job.h \
	%D%/merger.c %D%/merger.h %D%/pile.c %D%/pile.h %D%/plan.c %D%/plan.h \
	%D%/record.c %D%/record.h %D%/remarks.c %D%/remarks.h %D%/run.c %D%/run.h \
	%D%/shuffle.c %D%/shuffle.h %D%/sink.c %D%/sink.h %D%/sorter.c %D%/sorter.h \
	%D%/stage.c %D%/stage.h %D%/task.c %D%/task.h cli/stop.c cli/stop.h

map_tests = tests/unit/test_map_gunzip tests/unit/test_map_plan tests/unit/test_map_sorter
map_test_libs = %D%/libmap.la common/libcommon.la $(BASE_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += $(map_tests)
TESTS += $(map_tests)
tests_unit_test_map_gunzip_LDADD = $(map_test_libs)
tests_unit_test_map_plan_LDADD = $(map_test_libs)
tests_unit_test_map_sorter_LDADD = $(map_test_libs)

EXTRA_DIST += examples/dask_words.py examples/matvec examples/ray_words.py examples/wordcount \
	tests/interop/requirements.txt
include python/local.mk
