bin_PROGRAMS += bin/ashlar-gateway
bin_ashlar_gateway_SOURCES = \
	%D%/accounts.c %D%/accounts.h %D%/attributes.c %D%/auth.c %D%/auth.h \
	%D%/checksum.c %D%/checksum.h %D%/defaults.c %D%/download.c %D%/gateway.h %D%/handlers.h \
	%D%/listing.c %D%/locations.c %D%/main.c %D%/names.c %D%/paths.c %D%/paths.h \
	%D%/redirect.c %D%/redirect.h %D%/reply.c %D%/reply.h %D%/request.c %D%/request.h \
	%D%/roster.c %D%/roster.h %D%/routes.c %D%/routes.h %D%/server.c %D%/server.h \
	%D%/target.c %D%/target.h %D%/tree.c %D%/upload.c
bin_ashlar_gateway_LDADD = $(client_libs) $(HTTP_LIBS) $(JANSSON_LIBS)

dist_man_MANS += man/ashlar-gateway.8
