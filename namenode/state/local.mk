state_generated = %D%/operation.pb-c.c %D%/operation.pb-c.h
BUILT_SOURCES += $(state_generated)
CLEANFILES += $(state_generated)
EXTRA_DIST += %D%/operation.proto

noinst_LTLIBRARIES += %D%/libstate.la
nodist_namenode_state_libstate_la_SOURCES = $(state_generated)
namenode_state_libstate_la_SOURCES = \
	%D%/access.c %D%/access.h %D%/attributes.c %D%/attributes.h %D%/content.c %D%/content.h \
	%D%/directory.c %D%/directory.h %D%/extents.c %D%/extents.h %D%/inode.c %D%/inode.h \
	%D%/locks.c %D%/locks.h %D%/namespace.c %D%/namespace.h %D%/orphan.c %D%/orphan.h \
	%D%/reads.c %D%/request.c %D%/request.h %D%/session.c %D%/session.h %D%/state.c %D%/state.h \
	%D%/store.c %D%/store.h %D%/tables.h %D%/varint.h %D%/xattr.c %D%/xattr.h
namenode_state_libstate_la_LIBADD = $(LMDB_LIBS) $(BASE_LIBS)

check_LTLIBRARIES += tests/unit/libstatefixture.la
tests_unit_libstatefixture_la_SOURCES = tests/unit/state_fixture.c tests/unit/state_fixture.h
state_test_libraries = tests/unit/libstatefixture.la %D%/libstate.la namenode/blocks/libblocks.la \
	proto/libproto.la common/libcommon.la $(CMOCKA_LIBS)

state_tests = tests/unit/test_state_access tests/unit/test_state_extents \
	tests/unit/test_state_names tests/unit/test_state_sessions tests/unit/test_state_store
check_PROGRAMS += $(state_tests)
TESTS += $(state_tests)
tests_unit_test_state_access_LDADD = $(state_test_libraries)
tests_unit_test_state_extents_LDADD = $(state_test_libraries)
tests_unit_test_state_names_LDADD = $(state_test_libraries)
tests_unit_test_state_sessions_LDADD = $(state_test_libraries)
tests_unit_test_state_store_LDADD = $(state_test_libraries)
