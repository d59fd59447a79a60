/* state_fixture.h - a state machine in a temporary folder, with a root directory that anyone may
 * write, one DataNode and one session. Functions that return int give a status as on the wire. */
#pragma once

#include "namenode/blocks/table.h"
#include "namenode/state/state.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/stat.h>

#include <cmocka.h>

#define ROOT STATE_ROOT_INO
#define NOW_SECONDS 1800000000
#define FIRST_CLIENT 7

/* A pointer to a message: `MESSAGE(Link, link, .ino = 5)`. It lasts to the end of the scope. */
#define MESSAGE(Type, name, ...)                                                                   \
    (&(Ash__##Type){.base = PROTOBUF_C_MESSAGE_INIT(&ash__##name##__descriptor), __VA_ARGS__})
#define ATTR(...) MESSAGE(AttrChange, attr_change, __VA_ARGS__)
#define FIELD(NAME) ASH__FIELD__FIELD_##NAME
#define CHANGE(KIND, ...)                                                                          \
    MESSAGE(Change, change, .kind_case = ASH__CHANGE__KIND_##KIND, __VA_ARGS__)
#define OPERATION(KIND, ...)                                                                       \
    MESSAGE(Operation, operation, .kind_case = ASH__OPERATION__KIND_##KIND, __VA_ARGS__)

#define STATE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

typedef struct {
    char *folder;
    char *path;
    State *state;
    Arena *arena; /* Holds every outcome and reply. */
    uint64_t index;
    /* Who sends the next request, and what it says. */
    uint64_t client;
    uint64_t next_id;
    uint64_t answered_below;
    Ash__Actor actor;
    uint32_t gids[2];
    uint64_t next_ino;
    Ash__Outcome *outcome; /* The last one. */
    GPtrArray *captured;   /* GBytes of every operation, if set. */
} Fixture;

extern Fixture fixture;

int fixture_setup(void **unused);
int fixture_teardown(void **unused);
void checkpoint(void);
void reopen(void);

/* Changes the actor, and reserves inode numbers for it. A user's primary group is its uid, and it
 * is also in SHARED_GID. */
#define SHARED_GID 50
void become_user(uint32_t uid);
void become_trusted(void);

ProtobufCBinaryData text(const char *string);
ProtobufCBinaryData repeated(char byte, size_t count);
Ash__Reply *new_reply(void);

int apply(Ash__Operation *operation);
int open_session(uint64_t client, const char *identity);
int send_request(Ash__Op op, Ash__Request *request);
int send_changes(Ash__Change **changes, size_t count);
int change(Ash__Change *one); /* Returns its result's status. */

int try_create(Ash__Create *create, Ash__AttrChange *attr); /* Uses up fixture.next_ino. */
int try_make(uint64_t dir, const char *name, uint32_t mode);
uint64_t make(uint64_t dir, const char *name, uint32_t mode);
int set_attr(uint64_t ino, Ash__AttrChange *attr);
int set_mode(uint64_t ino, uint32_t mode);
int link_name(uint64_t ino, uint64_t dir, const char *name);
int unlink_name(uint64_t dir, const char *name);
int remove_dir(uint64_t dir, const char *name);
int rename_name(uint64_t from_dir, const char *from, uint64_t to_dir, const char *to,
                uint32_t flags);
int set_xattr(uint64_t ino, const char *name, ProtobufCBinaryData value, uint32_t flags);
void purge(uint64_t ino);

uint64_t allocate_block(void);
void seal_block(uint64_t block);
int commit_data(uint64_t ino, Ash__DataChange *data); /* On top of the file's present version. */
int write_extent(uint64_t ino, uint64_t offset, uint64_t length, uint64_t block,
                 uint64_t block_offset);
int clone_range(uint64_t from, uint64_t from_offset, uint64_t to, uint64_t to_offset,
                uint64_t length);

/* These read as the present actor. */
int try_stat(uint64_t ino);
int try_map(uint64_t ino);
Ash__Map *map_of(uint64_t ino, uint64_t offset, uint64_t length);
Ash__Reply *list_dir(uint64_t dir, const char *after, uint32_t limit);

/* These check no permission. */
Ash__Attr *attr_of(uint64_t ino);
uint64_t resolve(uint64_t dir, const char *name);
