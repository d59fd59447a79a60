#include "namenode/state/access.h"

#include "proto/permission.h"

#include <errno.h>

const Ash__Actor state_trusted_actor = {
    .base = PROTOBUF_C_MESSAGE_INIT(&ash__actor__descriptor),
    .trusted = true,
};

static Credentials credentials(const Ash__Actor *actor)
{
    return (Credentials){.uid = actor->uid, .gids = actor->gids, .gid_count = actor->n_gids};
}

static Protection protection(const Inode *inode)
{
    return (Protection){inode->mode, inode->uid, inode->gid, inode->acl.data, inode->acl.size};
}

bool access_is_root(const Ash__Actor *actor)
{
    return actor->trusted || actor->uid == 0;
}

bool access_is_owner(const Ash__Actor *actor, const Inode *inode)
{
    return access_is_root(actor) || actor->uid == inode->uid;
}

bool access_in_group(const Ash__Actor *actor, uint32_t gid)
{
    Credentials caller = credentials(actor);

    return access_is_root(actor) || permission_in_group(&caller, gid);
}

bool access_allows(const Ash__Actor *actor, const Inode *inode, int wanted)
{
    Credentials caller = credentials(actor);
    Protection rules = protection(inode);

    return actor->trusted || permission_allows(&caller, &rules, wanted);
}

bool access_allows_data(const Ash__Actor *actor, const Inode *inode, int wanted)
{
    return access_is_owner(actor, inode) || access_allows(actor, inode, wanted);
}

int access_check_file(const Ash__Actor *actor, const Inode *inode, int wanted)
{
    if (!S_ISREG(inode->mode)) {
        return S_ISDIR(inode->mode) ? -EISDIR : -EINVAL;
    }
    return access_allows_data(actor, inode, wanted) ? 0 : -EACCES;
}

int access_check_remove(const Ash__Actor *actor, const Inode *dir, const Inode *child)
{
    Credentials caller = credentials(actor);
    Protection rules = protection(dir);

    return actor->trusted ? 0 : permission_check_remove(&caller, &rules, child->uid);
}

/* Whether the actor may search `ino` and all above it, on the way to `inode`. */
static int search_up(State *state, const Ash__Actor *actor, const Inode *inode, uint64_t ino,
                     unsigned *steps_left)
{
    Inode dir;

    for (; ino != 0; ino = dir.parent) {
        if (*steps_left == 0) {
            return -ELOOP;
        }
        --*steps_left;
        if (inode_peek(state, ino, &dir) < 0) {
            /* An open orphan outlived its directory, and nothing says who could reach it. */
            return access_is_owner(actor, inode) ? 0 : -EACCES;
        }
        if (!access_allows(actor, &dir, X_OK)) {
            return -EACCES;
        }
    }
    return 0;
}

static int check_reach(State *state, const Ash__Actor *actor, const Inode *inode)
{
    unsigned steps_left = ACCESS_ANCESTORS_MAX;

    if (access_is_root(actor) || inode->ino == STATE_ROOT_INO) {
        return 0;
    }
    if (inode->parent != 0) {
        return search_up(state, actor, inode, inode->parent, &steps_left);
    }
    int status = -EACCES;
    g_autoptr(StoreScan) links = store_scan(state->links, STORE_KEY(inode->ino), 1);
    for (StoreRow link; status == -EACCES && store_scan_next(links, &link);) {
        status = search_up(state, actor, inode, store_key_number(link.key, 1), &steps_left);
    }
    return status;
}

int access_peek(State *state, const Ash__Actor *actor, uint64_t ino, Inode *inode)
{
    int status = inode_peek(state, ino, inode);

    return status < 0 ? status : check_reach(state, actor, inode);
}

int access_load(const Apply *apply, uint64_t ino, Inode *inode)
{
    int status = inode_load(apply->state, ino, inode);

    return status < 0 ? status : check_reach(apply->state, apply->actor, inode);
}

int state_check_access(State *state, const Ash__Actor *actor, uint64_t ino, int wanted)
{
    Inode inode;
    int status = access_peek(state, actor, ino, &inode);

    if (status < 0) {
        return status;
    }
    return access_allows(actor, &inode, wanted) ? 0 : -EACCES;
}

int state_check_writer(State *state, const Ash__Actor *actor, uint64_t ino)
{
    Inode inode;
    int status = access_peek(state, actor, ino, &inode);

    if (status < 0) {
        return status;
    }
    if (S_ISDIR(inode.mode)) {
        return access_allows(actor, &inode, W_OK | X_OK) ? 0 : -EACCES;
    }
    return access_check_file(actor, &inode, W_OK);
}
