#include "cli/table.h"

#include "common/log.h"

#include <stdio.h>

struct Table {
    const char *alignment;
    size_t columns;
    GPtrArray *cells;
    int widths[];
};

Table *table_new(const char *alignment)
{
    size_t columns = strlen(alignment);
    Table *table = g_malloc0(sizeof *table + columns * sizeof table->widths[0]);

    table->alignment = alignment;
    table->columns = columns;
    table->cells = g_ptr_array_new_with_free_func(g_free);
    return table;
}

void table_free(Table *table)
{
    g_ptr_array_unref(table->cells);
    g_free(table);
}

void table_add(Table *table, const char *format, ...)
{
    int *width = &table->widths[table->cells->len % table->columns];
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    char *cell = log_escape(text);
    *width = MAX(*width, (int)g_utf8_strlen(cell, -1));
    g_ptr_array_add(table->cells, cell);
}

void table_add_size(Table *table, guint64 bytes)
{
    g_autofree char *text = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
    /* GLib joins the unit with a no-break space, which trips up grep and awk. */
    g_autoptr(GString) plain = g_string_new(text);

    g_string_replace(plain, "\u00a0", " ", 0);
    table_add(table, "%s", plain->str);
}

void table_add_texts(Table *table, ...)
{
    va_list arguments;

    va_start(arguments, table);
    for (const char *text; (text = va_arg(arguments, const char *)) != NULL;) {
        table_add(table, "%s", text);
    }
    va_end(arguments);
}

void table_print(const Table *table)
{
    for (guint i = 0; i < table->cells->len; i++) {
        const char *cell = table->cells->pdata[i];
        size_t column = i % table->columns;
        int padding = table->widths[column] - (int)g_utf8_strlen(cell, -1);
        int before = table->alignment[column] == 'r' ? padding : 0;

        printf("%*s%s", before, "", cell);
        if (column + 1 == table->columns) {
            putchar('\n');
        } else {
            printf("%*s", padding - before + 2, "");
        }
    }
}
