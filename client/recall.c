#include "client/recall.h"

#include "client/wire.h"

typedef struct {
    AshlarRecall public;
    Ashlar *fs;
    Arena *arena;
    RecallTicket ticket; /* Zeroed if nobody is waiting. */
} Delivery;

void ashlar_recall_done(AshlarRecall *recall)
{
    Delivery *delivery = (Delivery *)recall;
    Ashlar *fs = delivery->fs;

    session_answer(fs->session, delivery->ticket);
    arena_free(delivery->arena);
    g_atomic_int_add(&fs->recalls, -1);
}

void recall_forward(Ashlar *fs, const Ash__Recall *recall, RecallTicket ticket)
{
    if (fs->options.recall == NULL) {
        session_answer(fs->session, ticket);
        return;
    }
    Arena *arena = arena_new();
    Delivery *delivery = arena_array(arena, Delivery, 1);
    uint64_t *inodes = arena_array(arena, uint64_t, recall->n_inodes);
    AshlarRecalledName *names = arena_array(arena, AshlarRecalledName, recall->n_names);

    for (size_t i = 0; i < recall->n_inodes; i++) {
        inodes[i] = recall->inodes[i];
    }
    for (size_t i = 0; i < recall->n_names; i++) {
        char text[ASHLAR_NAME_MAX + 1];
        const Ash__Name *name = recall->names[i];

        names[i] = (AshlarRecalledName){
            name->dir, arena_string(arena, cache_name_text(name->name, text)), name->ino};
    }
    *delivery = (Delivery){{inodes, recall->n_inodes, names, recall->n_names}, fs, arena, ticket};
    g_atomic_int_inc(&fs->recalls);
    fs->options.recall(fs->options.data, &delivery->public);
}

void recall_inode(Ashlar *fs, Inode *inode)
{
    Ash__Recall recall = ASH__RECALL__INIT;

    cache_forget(inode);
    recall.n_inodes = 1;
    recall.inodes = &inode->ino;
    recall_forward(fs, &recall, (RecallTicket){0});
}

void recall_name(Ashlar *fs, Inode *dir, const char *name, uint64_t old_ino)
{
    Ash__Name wire = ASH__NAME__INIT;
    Ash__Recall recall = ASH__RECALL__INIT;

    recall_inode(fs, dir);
    wire.dir = dir->ino;
    wire.name = wire_name(name);
    wire.ino = old_ino;
    recall.n_names = 1;
    recall.names = (Ash__Name *[]){&wire};
    recall_forward(fs, &recall, (RecallTicket){0});
}

void recall_reply(Ashlar *fs, const Ash__Reply *reply)
{
    g_autoptr(Arena) arena = arena_new();
    Ash__Recall recall = ASH__RECALL__INIT;

    for (size_t i = 0; i < reply->n_attrs; i++) {
        arena_append(arena, &recall, inodes, reply->attrs[i]->ino);
    }
    for (size_t i = 0; i < reply->n_names; i++) {
        Ash__Name *name = arena_array(arena, Ash__Name, 1);

        *name = *reply->names[i];
        name->ino = UINT64_MAX; /* The reply says only what it leads to now. */
        arena_append(arena, &recall, names, name);
    }
    cache_recall(fs->cache, &recall);
    recall_forward(fs, &recall, (RecallTicket){0});
}
