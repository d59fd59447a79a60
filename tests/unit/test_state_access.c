/* What the state machine lets a `user` identity see and do. */
#include "tests/unit/state_fixture.h"

#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ALICE 1000
#define BOB 2000
#define FOREIGN_GID 99

static uint32_t mode_of(uint64_t ino)
{
    return attr_of(ino)->mode & ALLPERMS;
}

static int set_group(uint64_t ino, uint32_t gid)
{
    return set_attr(ino, ATTR(.fields = FIELD(GID), .gid = gid));
}

static int write_byte(uint64_t ino)
{
    return write_extent(ino, 0, 1, allocate_block(), 0);
}

static int try_lookup(uint64_t dir, const char *name, Ash__Reply *reply)
{
    return -state_lookup(fixture.state, &fixture.actor,
                         MESSAGE(Lookup, lookup, .dir = dir, .name = text(name)), fixture.arena,
                         reply);
}

static size_t visible_xattrs(uint64_t ino)
{
    Ash__Reply *reply = new_reply();

    assert_int_equal(state_xattrs(fixture.state, &fixture.actor, ino, fixture.arena, reply), 0);
    return reply->n_xattrs;
}

static void a_number_is_no_way_past_a_closed_directory(void **unused G_GNUC_UNUSED)
{
    become_user(ALICE);
    uint64_t closed = make(ROOT, "closed", S_IFDIR | 0700);
    uint64_t inner = make(closed, "inner", S_IFDIR | 0777);
    uint64_t file = make(inner, "file", S_IFREG | 0666);

    become_user(BOB);
    uint64_t own = make(ROOT, "own", S_IFREG | 0600);
    assert_int_equal(try_stat(closed), 0);
    assert_int_equal(try_stat(file), EACCES);
    assert_int_equal(try_map(file), EACCES);
    assert_int_equal(try_lookup(inner, "file", new_reply()), EACCES);
    assert_int_equal(write_byte(file), EACCES);
    assert_int_equal(clone_range(file, 0, own, 0, 1), EACCES);
    assert_int_equal(link_name(file, ROOT, "mine"), EACCES);
    assert_int_equal(rename_name(inner, "file", ROOT, "mine", 0), EACCES);
    assert_int_equal(unlink_name(inner, "file"), EACCES);
    assert_int_equal(unlink_name(closed, "none"), EACCES);
    assert_int_equal(try_make(inner, "new", S_IFREG), EACCES);
    assert_int_equal(set_xattr(file, "user.a", text("1"), 0), EACCES);
    assert_int_equal(state_check_writer(fixture.state, &fixture.actor, inner), -EACCES);
    assert_int_equal(state_check_access(fixture.state, &fixture.actor, file, 0), -EACCES);
}

static void
any_one_link_suffices_and_an_orphan_stays_behind_its_old_parent(void **unused G_GNUC_UNUSED)
{
    become_user(ALICE);
    uint64_t closed = make(ROOT, "closed", S_IFDIR | 0700);
    uint64_t open = make(ROOT, "open", S_IFDIR | 0777);
    uint64_t file = make(closed, "file", S_IFREG | 0644);
    assert_int_equal(link_name(file, open, "file"), 0);

    become_user(BOB);
    assert_int_equal(try_map(file), 0);
    assert_int_equal(unlink_name(open, "file"), 0);
    assert_int_equal(try_map(file), EACCES);

    become_user(ALICE);
    assert_int_equal(unlink_name(closed, "file"), 0);
    assert_int_equal(remove_dir(ROOT, "closed"), 0);
    become_user(BOB);
    assert_int_equal(try_map(file), EACCES);
    purge(closed);
    assert_int_equal(try_map(file), EACCES);
    become_user(ALICE);
    assert_int_equal(try_map(file), 0);
}

static void listings_give_only_what_the_user_may_read(void **unused G_GNUC_UNUSED)
{
    become_user(ALICE);
    uint64_t dir = make(ROOT, "dir", S_IFDIR | 0755);
    uint64_t public = make(dir, "public", S_IFREG | 0644);
    assert_int_equal(write_byte(public), 0);
    assert_int_equal(write_byte(make(dir, "secret", S_IFREG | 0600)), 0);
    assert_int_equal(list_dir(dir, "", 10)->n_maps, 2);
    const Ash__Actor *bob = MESSAGE(Actor, actor, .uid = BOB);
    Ash__List *list = MESSAGE(List, list, .dir = dir);

    Ash__Reply *reply = new_reply();
    assert_int_equal(state_list(fixture.state, bob, list, fixture.arena, reply), 0);
    assert_int_equal(reply->n_maps, 1);
    assert_int_equal(reply->maps[0]->ino, public);

    assert_int_equal(set_mode(dir, 0744), 0);
    reply = new_reply();
    assert_int_equal(state_list(fixture.state, bob, list, fixture.arena, reply), 0);
    assert_int_equal(reply->n_maps, 0);
    assert_int_equal(reply->attrs[0]->ino, public);
    assert_int_equal(reply->attrs[0]->mode, S_IFREG);
    assert_int_equal(reply->attrs[0]->size + reply->attrs[0]->uid, 0);

    assert_int_equal(set_mode(dir, 0711), 0);
    assert_int_equal(state_list(fixture.state, bob, list, fixture.arena, reply), -EACCES);
    become_user(BOB);
    reply = new_reply();
    assert_int_equal(try_lookup(dir, "secret", reply), 0);
    assert_int_equal(try_lookup(dir, "absent", reply), 0);
    assert_int_equal(reply->n_attrs, 1);
    assert_int_equal(reply->n_maps, 0);
}

static void
the_owner_may_always_use_its_data_and_others_follow_the_mode(void **unused G_GNUC_UNUSED)
{
    become_user(ALICE);
    uint64_t locked = make(ROOT, "locked", S_IFREG | 0000);
    uint64_t readable = make(ROOT, "readable", S_IFREG | 0644);
    assert_int_equal(write_byte(locked), 0);
    assert_int_equal(try_map(locked), 0);
    assert_int_equal(state_check_writer(fixture.state, &fixture.actor, locked), 0);

    become_user(BOB);
    uint64_t own = make(ROOT, "own", S_IFREG | 0600);
    assert_int_equal(try_map(locked), EACCES);
    assert_int_equal(clone_range(locked, 0, own, 0, 1), EACCES);
    assert_int_equal(clone_range(own, 0, readable, 0, 1), EACCES);
    assert_int_equal(write_byte(readable), EACCES);
    assert_int_equal(set_attr(readable, NULL), EACCES);
    assert_int_equal(link_name(readable, ROOT, "pinned"), EPERM);
    assert_int_equal(state_check_writer(fixture.state, &fixture.actor, readable), -EACCES);
}

static void
changing_names_needs_write_access_and_respects_the_sticky_bit(void **unused G_GNUC_UNUSED)
{
    uint64_t sticky = make(ROOT, "tmp", S_IFDIR | 01777);
    uint64_t fixed = make(ROOT, "fixed", S_IFDIR | 0755);
    make(fixed, "file", S_IFREG | 0666);
    become_user(ALICE);
    make(sticky, "alice", S_IFREG | 0666);

    become_user(BOB);
    make(sticky, "bob", S_IFREG | 0666);
    assert_int_equal(try_make(fixed, "new", S_IFREG), EACCES);
    assert_int_equal(unlink_name(fixed, "file"), EACCES);
    assert_int_equal(rename_name(sticky, "bob", fixed, "new", 0), EACCES);
    assert_int_equal(unlink_name(sticky, "alice"), EPERM);
    assert_int_equal(rename_name(sticky, "alice", sticky, "new", 0), EPERM);
    assert_int_equal(rename_name(sticky, "bob", sticky, "alice", 0), EPERM);
    assert_int_equal(rename_name(sticky, "bob", sticky, "alice", RENAME_EXCHANGE), EPERM);
    assert_int_equal(rename_name(ROOT, "fixed", sticky, "fixed", 0), EACCES);
    assert_int_equal(rename_name(sticky, "bob", ROOT, "fixed", RENAME_EXCHANGE), EACCES);
    assert_int_equal(rename_name(ROOT, "fixed", ROOT, "renamed", 0), 0);
    assert_int_equal(unlink_name(sticky, "bob"), 0);
}

static void a_create_has_a_legal_number_owner_and_type(void **unused G_GNUC_UNUSED)
{
    Ash__Create *create = MESSAGE(Create, create, .dir = ROOT, .name = text("a"), .type = S_IFREG);

    become_user(ALICE);
    uint64_t alices = fixture.next_ino;
    become_user(BOB);
    assert_int_equal(try_create(create, ATTR(.fields = FIELD(UID), .uid = ALICE)), EPERM);
    assert_int_equal(try_create(create, ATTR(.fields = FIELD(GID), .gid = ALICE)), EPERM);
    assert_int_equal(try_make(ROOT, "a", S_IFBLK | 0666), EPERM);
    assert_int_equal(try_make(ROOT, "fifo", S_IFIFO | 0666), 0);
    fixture.next_ino = alices;
    assert_int_equal(try_create(create, NULL), EPERM);

    /* A range outlives the session that it was granted to. */
    apply(OPERATION(CLOSE_SESSION, .close_session = fixture.client));
    assert_int_equal(open_session(++fixture.client, "alice"), 0);
    become_user(ALICE);
    fixture.next_ino = alices;
    assert_int_equal(try_create(create, ATTR(.fields = FIELD(GID), .gid = SHARED_GID)), 0);
    assert_int_equal(attr_of(alices)->uid, ALICE);
}

static void a_setgid_directory_lends_its_group_but_not_a_setgid_program(void **unused G_GNUC_UNUSED)
{
    uint64_t dir = make(ROOT, "dir", S_IFDIR | 02777);
    Ash__Create *create = MESSAGE(Create, create, .dir = dir, .name = text("f"), .type = S_IFREG);

    assert_int_equal(set_group(dir, FOREIGN_GID), 0);
    become_user(ALICE);
    assert_int_equal(mode_of(make(dir, "sub", S_IFDIR | 02755)), 02755);
    assert_int_equal(try_create(create, ATTR(.fields = FIELD(GID) | FIELD(MODE), .gid = FOREIGN_GID,
                                             .mode = 02755)),
                     0);
    assert_int_equal(attr_of(resolve(dir, "f"))->gid, FOREIGN_GID);
    assert_int_equal(mode_of(resolve(dir, "f")), 0755);
    assert_int_equal(set_mode(resolve(dir, "f"), 02755), 0);
    assert_int_equal(mode_of(resolve(dir, "f")), 0755);
}

static void only_the_owner_changes_attributes(void **unused G_GNUC_UNUSED)
{
    Ash__Time *past = MESSAGE(Time, time, .seconds = 5);

    become_user(ALICE);
    uint64_t file = make(ROOT, "file", S_IFREG | 0666);
    uint64_t readable = make(ROOT, "readable", S_IFREG | 0644);
    assert_int_equal(set_attr(file, ATTR(.fields = FIELD(UID), .uid = BOB)), EPERM);
    assert_int_equal(set_group(file, FOREIGN_GID), EPERM);
    assert_int_equal(
        set_attr(file, ATTR(.fields = FIELD(UID) | FIELD(MTIME), .uid = ALICE, .mtime = past)), 0);
    assert_int_equal(attr_of(file)->mtime->seconds, 5);

    become_user(BOB);
    Ash__AttrChange *touch = ATTR(.fields = FIELD(MTIME) | FIELD(TIMES_ARE_NOW), .mtime = past);
    assert_int_equal(set_mode(file, 0666), EPERM);
    assert_int_equal(set_group(file, SHARED_GID), EPERM);
    assert_int_equal(set_attr(file, ATTR(.fields = FIELD(ACL))), EPERM);
    assert_int_equal(set_attr(file, ATTR(.fields = FIELD(REPLICATION), .replication = 1)), EPERM);
    assert_int_equal(set_attr(file, ATTR(.fields = FIELD(MTIME), .mtime = past)), EPERM);
    assert_int_equal(set_attr(readable, touch), EACCES);
    assert_int_equal(set_attr(file, touch), 0);
    assert_int_equal(attr_of(file)->mtime->seconds, NOW_SECONDS);
}

static void writes_and_chowns_clear_privileges(void **unused G_GNUC_UNUSED)
{
    uint64_t program = make(ROOT, "program", S_IFREG | 06777);
    uint64_t cloned = make(ROOT, "cloned", S_IFREG | 06777);
    uint64_t opened = make(ROOT, "opened", S_IFREG | 06777);
    assert_int_equal(set_xattr(program, "security.capability", text("all"), 0), 0);
    assert_int_equal(write_byte(program), 0);
    assert_int_equal(mode_of(program), 06777);

    become_user(BOB);
    Ash__Commit *keep_bits =
        MESSAGE(Commit, commit, .ino = program,
                .data = MESSAGE(DataChange, data_change, .base_version = 1, .size = 1),
                .attr = ATTR(.fields = FIELD(MODE), .mode = 06777));
    assert_int_equal(change(CHANGE(COMMIT, .commit = keep_bits)), 0);
    assert_int_equal(mode_of(program), 0777);
    assert_false(attr_of(program)->has_xattrs);
    assert_int_equal(set_mode(program, 04777), EPERM);
    assert_int_equal(clone_range(program, 0, cloned, 0, 1), 0);
    assert_int_equal(mode_of(cloned), 0777);
    assert_int_equal(set_mode(opened, 0776), EPERM);
    assert_int_equal(set_mode(opened, 0777), 0);

    uint64_t own = make(ROOT, "own", S_IFREG | 06755);
    assert_int_equal(mode_of(own), 06755);
    assert_int_equal(set_group(own, SHARED_GID), 0);
    assert_int_equal(mode_of(own), 0755);
}

static void an_acl_grants_access_until_a_chmod_masks_it(void **unused G_GNUC_UNUSED)
{
    /* user::rw- user:BOB:rw- group::--- mask::rw- other::--- */
    static const char acl[] = "\2\0\0\0"
                              "\1\0\6\0\377\377\377\377"
                              "\2\0\6\0\320\7\0\0"
                              "\4\0\0\0\377\377\377\377"
                              "\20\0\6\0\377\377\377\377"
                              "\40\0\0\0\377\377\377\377";
    const Ash__Actor *bob = MESSAGE(Actor, actor, .uid = BOB);

    become_user(ALICE);
    uint64_t file = make(ROOT, "file", S_IFREG | 0600);
    assert_int_equal(
        set_attr(file, ATTR(.fields = FIELD(ACL), .acl = {sizeof acl - 1, (uint8_t *)acl})), 0);
    assert_int_equal(attr_of(file)->mode, S_IFREG | 0660);
    assert_int_equal(state_check_access(fixture.state, bob, file, R_OK | W_OK), 0);
    assert_int_equal(set_mode(file, 0640), 0);
    assert_int_equal(state_check_access(fixture.state, bob, file, R_OK), 0);
    assert_int_equal(state_check_access(fixture.state, bob, file, W_OK), -EACCES);
    assert_int_equal(set_attr(file, ATTR(.fields = FIELD(ACL))), 0);
    assert_int_equal(state_check_access(fixture.state, bob, file, R_OK), -EACCES);
}

static void xattr_namespaces_have_their_own_rules(void **unused G_GNUC_UNUSED)
{
    uint64_t secret = make(ROOT, "secret", S_IFREG | 0600);
    uint64_t sticky = make(ROOT, "tmp", S_IFDIR | 01777);
    assert_int_equal(set_xattr(secret, "user.a", text("1"), 0), 0);
    assert_int_equal(set_xattr(secret, "trusted.a", text("1"), 0), 0);
    assert_int_equal(set_xattr(secret, "security.a", text("1"), 0), 0);
    assert_int_equal(visible_xattrs(secret), 3);

    become_user(BOB);
    uint64_t own = make(ROOT, "own", S_IFREG | 0600);
    assert_int_equal(visible_xattrs(secret), 1);
    assert_int_equal(set_xattr(secret, "user.a", text("2"), 0), EACCES);
    assert_int_equal(set_xattr(sticky, "user.a", text("2"), 0), EPERM);
    assert_int_equal(set_xattr(make(ROOT, "link", S_IFLNK | 0777), "user.a", text("2"), 0), EPERM);
    assert_int_equal(set_xattr(own, "trusted.a", text("2"), 0), EPERM);
    assert_int_equal(set_xattr(own, "security.capability", text("2"), 0), EPERM);
    assert_int_equal(set_xattr(own, "system.posix_acl_access", text("2"), 0), EOPNOTSUPP);
    assert_int_equal(set_xattr(own, "user.a", text("2"), 0), 0);
    assert_int_equal(visible_xattrs(own), 1);
}

static void xattrs_honour_their_flags_and_limits(void **unused G_GNUC_UNUSED)
{
    const ProtobufCBinaryData removal = {0};
    uint64_t file = make(ROOT, "file", S_IFREG | 0600);
    char *longest = arena_printf(fixture.arena, "user.%0250d", 0);

    assert_int_equal(set_xattr(file, longest, text(""), XATTR_REPLACE), ENODATA);
    assert_int_equal(set_xattr(file, longest, text(""), XATTR_CREATE), 0);
    assert_int_equal(set_xattr(file, longest, text(""), XATTR_CREATE), EEXIST);
    assert_int_equal(set_xattr(file, longest, removal, 0), 0);
    assert_int_equal(set_xattr(file, longest, removal, 0), ENODATA);
    assert_false(attr_of(file)->has_xattrs);
    assert_int_equal(set_xattr(file, arena_printf(fixture.arena, "%s0", longest), text(""), 0),
                     ERANGE);
    assert_int_equal(set_xattr(file, "user.a", repeated('v', 65537), 0), E2BIG);
    for (int i = 0; i < 4; i++) {
        assert_int_equal(
            set_xattr(file, arena_printf(fixture.arena, "user.%d", i), repeated('v', 65536), 0), 0);
    }
    assert_int_equal(set_xattr(file, "user.a", text("1"), 0), ENOSPC);
    assert_int_equal(set_xattr(file, "user.0", repeated('w', 65535), XATTR_REPLACE), 0);
    assert_int_equal(set_xattr(file, "user.a", text("1"), 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STATE_TEST(a_number_is_no_way_past_a_closed_directory),
        STATE_TEST(any_one_link_suffices_and_an_orphan_stays_behind_its_old_parent),
        STATE_TEST(listings_give_only_what_the_user_may_read),
        STATE_TEST(the_owner_may_always_use_its_data_and_others_follow_the_mode),
        STATE_TEST(changing_names_needs_write_access_and_respects_the_sticky_bit),
        STATE_TEST(a_create_has_a_legal_number_owner_and_type),
        STATE_TEST(a_setgid_directory_lends_its_group_but_not_a_setgid_program),
        STATE_TEST(only_the_owner_changes_attributes),
        STATE_TEST(writes_and_chowns_clear_privileges),
        STATE_TEST(an_acl_grants_access_until_a_chmod_masks_it),
        STATE_TEST(xattr_namespaces_have_their_own_rules),
        STATE_TEST(xattrs_honour_their_flags_and_limits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
