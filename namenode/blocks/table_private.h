/* table_private.h - what the files of the block table share. */
#pragma once

#include "namenode/blocks/table.h"

/* The first number of a key in `totals`. */
enum table_total {
    TOTAL_EPOCH,
    TOTAL_HALT_REASON,
    TOTAL_BLOCKS,
    TOTAL_ON_NODE, /* Followed by the node. */
};

struct BlockTable {
    StoreTable *blocks;   /* block: its record */
    StoreTable *on_node;  /* node, block */
    StoreTable *open;     /* client, block */
    StoreTable *building; /* block */
    StoreTable *review;   /* block */
    StoreTable *epochs;   /* epoch, enum epoch_fact: a number */
    StoreTable *nodes;    /* node: a packed EnrolNode */
    StoreTable *node_ids; /* name: node */
    StoreTable *totals;
    uint64_t index;
    GArray *unreferenced; /* Blocks to look at again when the operation ends. */
    BlockObserver observer;
};

/* record.c: stores a change, keeps every index in step, and tells the observer. Either block may
 * be NULL, as for the observer. */
void table_write(BlockTable *table, const Block *before, const Block *after);

/* The last number of the first key at or after `from` with the same prefix, or 0. */
uint64_t table_first_id(StoreTable *rows, const StoreKey *from, size_t prefix_numbers);

/* history.c */
void table_record_epoch(BlockTable *table, uint32_t epoch);
/* Notes that the present epoch has reached the entry in hand. */
void table_record_index(BlockTable *table);
void table_halt(BlockTable *table, const char *reason);
void table_recover(BlockTable *table, const Ash__Recovery *recovery);
/* 0 if the epoch has no ids left. */
uint64_t table_issue_id(BlockTable *table);
/* Returns the node's id, and whether it was known under another instance. */
uint32_t table_record_node(BlockTable *table, const Ash__EnrolNode *record, bool *restarted);
