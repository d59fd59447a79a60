/* gunzip.h - decompresses a gzip stream of any number of members, checking each. One thread. */
#pragma once

#include "cli/map/sink.h"

typedef struct Gunzip Gunzip;

/* The name is for messages, and must outlive it. */
Gunzip *gunzip_new(const char *name, Sink output);
void gunzip_free(Gunzip *gunzip);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Gunzip, gunzip_free)

Sink gunzip_input(Gunzip *gunzip);

/* Fails if the stream stopped inside a member. */
int gunzip_finish(const Gunzip *gunzip, GError **error);
