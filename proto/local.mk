# Any folder's DIR/NAME.proto becomes DIR/NAME.pb-c.[ch] in the build tree. List both outputs in
# nodist_*_SOURCES, BUILT_SOURCES and CLEANFILES, and the schema in EXTRA_DIST.
%.pb-c.c %.pb-c.h: %.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(top_srcdir) --c_out=$(top_builddir) $(top_srcdir)/$*.proto

proto_generated = \
	%D%/types.pb-c.c %D%/types.pb-c.h %D%/namenode.pb-c.c %D%/namenode.pb-c.h \
	%D%/cluster.pb-c.c %D%/cluster.pb-c.h %D%/datanode.pb-c.c %D%/datanode.pb-c.h
BUILT_SOURCES += $(proto_generated)
CLEANFILES += $(proto_generated)
EXTRA_DIST += %D%/types.proto %D%/namenode.proto %D%/cluster.proto %D%/datanode.proto

noinst_LTLIBRARIES += %D%/libproto.la
nodist_proto_libproto_la_SOURCES = $(proto_generated)
proto_libproto_la_SOURCES = \
	%D%/arena.c %D%/arena.h %D%/conn.c %D%/conn.h %D%/delegation.c %D%/delegation.h \
	%D%/dialer.c %D%/dialer.h %D%/frame.c %D%/frame.h \
	%D%/handshake.c %D%/handshake.h %D%/identity.c %D%/identity.h \
	%D%/leader.c %D%/leader.h %D%/namenodes.c %D%/namenodes.h \
	%D%/permission.c %D%/permission.h %D%/pki.c %D%/pki.h %D%/queue.c %D%/queue.h \
	%D%/replica.c %D%/replica.h \
	%D%/socket.c %D%/socket.h %D%/tls.c %D%/tls.h %D%/token.c %D%/token.h
proto_libproto_la_LIBADD = $(BASE_LIBS)

proto_tests = tests/unit/test_arena tests/unit/test_conn tests/unit/test_delegation \
	tests/unit/test_namenodes tests/unit/test_permission \
	tests/unit/test_pki tests/unit/test_replica tests/unit/test_tls tests/unit/test_token
proto_test_libs = %D%/libproto.la common/libcommon.la $(CMOCKA_LIBS)
check_PROGRAMS += $(proto_tests)
TESTS += $(proto_tests)
tests_unit_test_arena_LDADD = $(proto_test_libs)
tests_unit_test_conn_LDADD = $(proto_test_libs)
tests_unit_test_delegation_LDADD = $(proto_test_libs)
tests_unit_test_namenodes_LDADD = $(proto_test_libs)
tests_unit_test_permission_LDADD = $(proto_test_libs)
tests_unit_test_pki_LDADD = $(proto_test_libs)
tests_unit_test_replica_LDADD = $(proto_test_libs)
tests_unit_test_tls_LDADD = $(proto_test_libs)
tests_unit_test_token_LDADD = $(proto_test_libs)
