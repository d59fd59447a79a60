/* tree.h - copies trees. The calling thread walks them and makes the folders, while workers copy
 * the rest in batches. A failure is reported at once, and the copy goes on unless the destination
 * is full or the cluster out of reach. Main thread only. */
#pragma once

#include "cli/copy/item.h"

typedef struct Copier Copier;

Copier *copier_new(unsigned workers);

/* Makes a folder for the copier to fill, or accepts one that exists. Reports a failure. */
bool copier_make_folder(Copier *copier, Node *to);

/* `from` has been found; `to` need not exist. */
void copier_add(Copier *copier, const Node *from, Node *to);

/* Waits for the workers, makes hard links, gives folders their modes and times, and frees the
 * copier. Returns the number of failures. Nothing need be durable yet. */
unsigned copier_finish(Copier *copier, Tally *tally);
