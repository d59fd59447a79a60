proto_libproto_la_SOURCES += proto/dialer.c proto/dialer.h proto/replica.c proto/replica.h

check_PROGRAMS += tests/unit/test_replica
TESTS += tests/unit/test_replica
tests_unit_test_replica_LDADD = $(proto_test_libs)
