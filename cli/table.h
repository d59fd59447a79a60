/* table.h - columns of text on standard output, each as wide as its widest cell. */
#pragma once

#include <glib.h>

typedef struct Table Table;

/* `alignment` has a letter for each column: l for left, r for right. */
Table *table_new(const char *alignment);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* Adds the next cell, escaped. Rows fill from left to right. */
void table_add(Table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);
void table_add_size(Table *table, guint64 bytes);

/* Adds a cell for each text, up to a NULL. */
void table_add_texts(Table *table, ...) G_GNUC_NULL_TERMINATED;

void table_print(const Table *table);
