/* filter.h - a shell command, with pipes to its standard input, output and error.
 *
 * Its output is read whenever a call here waits, so it cannot deadlock with its caller. It runs in
 * a process group of its own, which is killed when the filter is freed or this process dies.
 * Every wait ends when a stop is requested. One thread. */
#pragma once

#include "cli/map/remarks.h"
#include "cli/map/sink.h"

typedef struct Filter Filter;

typedef struct {
    const char *role; /* For messages: "the mapper". */
    const char *command;
    char **environment;
    Sink output;
    Remarks *remarks;
} FilterOptions;

/* The role, the output and the remarks must outlive the filter. */
Filter *filter_start(const FilterOptions *options, GError **error);
void filter_free(Filter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Filter, filter_free)

Sink filter_input(Filter *filter);

/* Passes on what the command has written, waiting a moment if that is nothing. Returns SINK_CLOSED
 * once the command has ended well and closed its output, and an error once it has failed. */
int filter_poll(Filter *filter, GError **error);

/* Ends the input, and waits for the command. Returns 0 only if it exits with 0. */
int filter_finish(Filter *filter, GError **error);
