proto_libproto_la_SOURCES += proto/dialer.c proto/dialer.h proto/replica.c proto/replica.h
