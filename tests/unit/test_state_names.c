/* Creating, listing, linking, renaming and removing, and what becomes of orphans. */
#include "namenode/state/access.h"
#include "namenode/state/directory.h"
#include "tests/unit/state_fixture.h"

#include <stdio.h>

#define FILE_MODE (S_IFREG | 0644)
#define DIR_MODE (S_IFDIR | 0755)

static int try_name(ProtobufCBinaryData name)
{
    return try_create(MESSAGE(Create, create, .dir = ROOT, .name = name, .type = S_IFREG), NULL);
}

static int try_symlink(ProtobufCBinaryData target)
{
    return try_create(MESSAGE(Create, create, .dir = ROOT, .name = text("link"), .type = S_IFLNK,
                              .target = target),
                      NULL);
}

static void names_are_any_255_bytes_but_slash_nul_and_dots(void **unused G_GNUC_UNUSED)
{
    assert_int_equal(try_name(repeated('\xff', 255)), 0);
    assert_int_equal(try_name(text("...")), 0);
    assert_int_equal(try_name(text(".a")), 0);
    assert_int_equal(try_name(text("...")), EEXIST);
    assert_int_equal(try_name(repeated('a', 256)), ENAMETOOLONG);
    assert_int_equal(try_name(repeated('\0', 1)), EINVAL);
    assert_int_equal(try_name((ProtobufCBinaryData){0}), EINVAL);
    assert_int_equal(try_name(text(".")), EINVAL);
    assert_int_equal(try_name(text("..")), EINVAL);
    assert_int_equal(try_name(text("a/b")), EINVAL);
    assert_int_equal(state_inode_count(fixture.state), 4);
}

static void create_checks_its_directory_type_and_number(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);

    assert_int_equal(try_make(file, "a", FILE_MODE), ENOTDIR);
    assert_int_equal(try_make(999, "a", FILE_MODE), ESTALE);
    assert_int_equal(try_make(ROOT, "a", S_IFMT), EINVAL);
    fixture.next_ino = file;
    assert_int_equal(try_make(ROOT, "a", FILE_MODE), EEXIST);
    fixture.next_ino = file + STATE_INODES_PER_RANGE;
    assert_int_equal(try_make(ROOT, "a", FILE_MODE), EINVAL);

    assert_int_equal(unlink_name(ROOT, "file"), 0);
    purge(file);
    fixture.next_ino = file;
    assert_int_equal(try_make(ROOT, "a", FILE_MODE), EEXIST);
    assert_int_equal(try_make(ROOT, "a", FILE_MODE), 0);
}

static void symlinks_and_devices_keep_what_they_point_at(void **unused G_GNUC_UNUSED)
{
    assert_int_equal(try_symlink(repeated('t', 4096)), ENAMETOOLONG);
    assert_int_equal(try_symlink(repeated('\0', 1)), EINVAL);
    assert_int_equal(try_symlink(text("")), ENOENT);
    assert_int_equal(try_symlink(repeated('t', 4095)), 0);
    assert_int_equal(rename_name(ROOT, "link", ROOT, "moved", 0), 0);
    Ash__Attr *link = attr_of(resolve(ROOT, "moved"));
    assert_int_equal(link->size, 4095);
    assert_memory_equal(link->target.data, repeated('t', 4095).data, 4095);

    assert_int_equal(try_create(MESSAGE(Create, create, .dir = ROOT, .name = text("null"),
                                        .type = S_IFCHR, .rdev = UINT64_MAX),
                                NULL),
                     0);
    assert_int_equal(attr_of(resolve(ROOT, "null"))->rdev, UINT64_MAX);
}

static void any_date_is_kept_and_bad_values_are_refused(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);
    Ash__Time *oldest = MESSAGE(Time, time, .seconds = INT64_MIN, .nanos = 999999999);

    assert_int_equal(set_attr(file, ATTR(.fields = FIELD(MTIME), .mtime = oldest)), 0);
    assert_int_equal(attr_of(file)->mtime->seconds, INT64_MIN);
    assert_int_equal(attr_of(file)->mtime->nanos, 999999999);
    assert_int_equal(attr_of(file)->atime->seconds, NOW_SECONDS);
    oldest->nanos++;
    assert_int_equal(set_attr(file, ATTR(.fields = FIELD(MTIME), .mtime = oldest)), EINVAL);
    assert_int_equal(set_mode(file, S_IFDIR | 0777), EINVAL);
    assert_int_equal(set_attr(file, ATTR(.fields = 512)), EINVAL);
    assert_int_equal(set_attr(file, ATTR(.fields = FIELD(REPLICATION), .replication = 17)), EINVAL);
    assert_int_equal(set_attr(file, ATTR(.fields = FIELD(ACL), .acl = text("x"))), EINVAL);
    assert_int_equal(set_attr(file, ATTR(.fields = FIELD(DEFAULT_ACL), .default_acl = text("x"))),
                     EACCES);
}

static void a_change_stamps_its_time_on_what_it_touches(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);

    assert_int_equal(
        change(CHANGE(LINK, .time = MESSAGE(Time, time, .seconds = 5),
                      .link = MESSAGE(Link, link, .ino = file, .dir = ROOT, .name = text("b")))),
        0);
    assert_int_equal(attr_of(ROOT)->mtime->seconds, 5);
    assert_int_equal(attr_of(ROOT)->ctime->seconds, 5);
    assert_int_equal(attr_of(file)->ctime->seconds, 5);
    assert_int_equal(attr_of(file)->mtime->seconds, NOW_SECONDS);
}

static void a_listing_resumes_after_a_name_in_byte_order(void **unused G_GNUC_UNUSED)
{
    uint64_t dir = make(ROOT, "dir", DIR_MODE);
    uint64_t next_dir = make(ROOT, "next", DIR_MODE);
    const char *sorted[] = {"B", "a", "a\x01", "\xff"};

    make(next_dir, "other", FILE_MODE);
    for (size_t i = G_N_ELEMENTS(sorted); i-- > 0;) {
        make(dir, sorted[i], FILE_MODE);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(sorted); i++) {
        Ash__Reply *page = list_dir(dir, i > 0 ? sorted[i - 1] : "", 1);
        assert_int_equal(page->n_names, 1);
        assert_int_equal(page->attrs[0]->ino, resolve(dir, sorted[i]));
        assert_int_equal(page->end, i == G_N_ELEMENTS(sorted) - 1);
    }
    assert_int_equal(list_dir(dir, "C", 10)->n_names, 3);
}

static void a_page_is_bounded_in_names_and_in_bytes(void **unused G_GNUC_UNUSED)
{
    uint64_t files = make(ROOT, "files", DIR_MODE);
    uint64_t links = make(ROOT, "links", DIR_MODE);

    for (int i = 0; i < 1025; i++) {
        const char *name = arena_printf(fixture.arena, "%d", i);
        make(files, name, FILE_MODE);
        assert_int_equal(try_create(MESSAGE(Create, create, .dir = links, .name = text(name),
                                            .type = S_IFLNK, .target = repeated('t', 4095)),
                                    NULL),
                         0);
    }
    assert_int_equal(list_dir(files, "", UINT32_MAX)->n_names, 1024);
    assert_in_range(list_dir(links, "", 1024)->n_names, 256, 257);
    assert_false(list_dir(links, "", 1024)->end);
}

static void parent_is_right_again_when_one_link_is_left(void **unused G_GNUC_UNUSED)
{
    uint64_t a = make(ROOT, "a", DIR_MODE);
    uint64_t b = make(ROOT, "b", DIR_MODE);
    uint64_t file = make(ROOT, "one", FILE_MODE);

    assert_int_equal(link_name(file, a, "two"), 0);
    assert_int_equal(fixture.outcome->inodes[0]->old_parent, ROOT);
    assert_int_equal(fixture.outcome->inodes[0]->new_parent, 0);
    assert_int_equal(link_name(file, a, "three"), 0);
    assert_int_equal(attr_of(file)->nlink, 3);
    assert_int_equal(rename_name(a, "two", b, "two", 0), 0);
    assert_int_equal(unlink_name(ROOT, "one"), 0);
    assert_int_equal(attr_of(file)->parent, 0);
    assert_int_equal(unlink_name(a, "three"), 0);
    assert_int_equal(attr_of(file)->parent, b);
    assert_int_equal(attr_of(file)->nlink, 1);
    assert_int_equal(store_count(fixture.state->links), 0);
}

static void link_refuses_directories_orphans_and_too_many(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "file", FILE_MODE);
    uint64_t gone = make(ROOT, "gone", FILE_MODE);

    assert_int_equal(link_name(make(ROOT, "dir", DIR_MODE), ROOT, "a"), EPERM);
    assert_int_equal(link_name(file, ROOT, "gone"), EEXIST);
    assert_int_equal(unlink_name(ROOT, "gone"), 0);
    assert_int_equal(link_name(gone, ROOT, "a"), ENOENT);
    for (int i = 1; i < DIRECTORY_LINKS_MAX; i++) {
        arena_reset(fixture.arena);
        assert_int_equal(link_name(file, ROOT, arena_printf(fixture.arena, "%d", i)), 0);
    }
    assert_int_equal(link_name(file, ROOT, "a"), EMLINK);
}

static void removal_gives_linux_errors(void **unused G_GNUC_UNUSED)
{
    uint64_t dir = make(ROOT, "dir", DIR_MODE);

    make(dir, "file", FILE_MODE);
    assert_int_equal(attr_of(ROOT)->nlink, 3);
    assert_int_equal(unlink_name(ROOT, "none"), ENOENT);
    assert_int_equal(unlink_name(ROOT, "dir"), EISDIR);
    assert_int_equal(remove_dir(dir, "file"), ENOTDIR);
    assert_int_equal(remove_dir(ROOT, "dir"), ENOTEMPTY);
    assert_int_equal(unlink_name(dir, "file"), 0);
    assert_int_equal(remove_dir(ROOT, "dir"), 0);
    assert_int_equal(attr_of(ROOT)->nlink, 2);
    assert_int_equal(attr_of(dir)->nlink, 0);

    assert_int_equal(try_make(dir, "late", FILE_MODE), ENOENT);
    assert_int_equal(link_name(make(ROOT, "file", FILE_MODE), dir, "late"), ENOENT);
    assert_int_equal(rename_name(ROOT, "file", dir, "late", 0), ENOENT);
}

static void rename_gives_linux_errors(void **unused G_GNUC_UNUSED)
{
    uint64_t top = make(ROOT, "top", DIR_MODE);
    uint64_t sub = make(top, "sub", DIR_MODE);

    make(sub, "leaf", FILE_MODE);
    make(ROOT, "file", FILE_MODE);
    make(ROOT, "empty", DIR_MODE);
    assert_int_equal(rename_name(ROOT, "none", ROOT, "a", 0), ENOENT);
    assert_int_equal(rename_name(ROOT, "file", ROOT, "..", 0), EINVAL);
    assert_int_equal(rename_name(ROOT, "file", ROOT, "empty", 0), EISDIR);
    assert_int_equal(rename_name(ROOT, "empty", ROOT, "file", 0), ENOTDIR);
    assert_int_equal(rename_name(ROOT, "empty", ROOT, "top", 0), ENOTEMPTY);
    assert_int_equal(rename_name(ROOT, "top", top, "a", 0), EINVAL);
    assert_int_equal(rename_name(ROOT, "top", sub, "a", 0), EINVAL);
    assert_int_equal(rename_name(sub, "leaf", ROOT, "top", 0), ENOTEMPTY);
    assert_int_equal(rename_name(sub, "leaf", ROOT, "top", RENAME_EXCHANGE), EINVAL);
    assert_int_equal(rename_name(ROOT, "file", ROOT, "a", RENAME_EXCHANGE), ENOENT);
    assert_int_equal(rename_name(ROOT, "file", sub, "leaf", RENAME_NOREPLACE), EEXIST);
    assert_int_equal(rename_name(ROOT, "file", ROOT, "a", RENAME_NOREPLACE | RENAME_EXCHANGE),
                     EINVAL);
    assert_int_equal(rename_name(ROOT, "file", ROOT, "a", RENAME_WHITEOUT), EINVAL);
}

static void renaming_onto_the_same_inode_does_nothing(void **unused G_GNUC_UNUSED)
{
    uint64_t file = make(ROOT, "a", FILE_MODE);

    assert_int_equal(link_name(file, ROOT, "b"), 0);
    assert_int_equal(rename_name(ROOT, "a", ROOT, "b", 0), 0);
    assert_int_equal(rename_name(ROOT, "a", ROOT, "a", 0), 0);
    assert_int_equal(resolve(ROOT, "a"), file);
    assert_int_equal(attr_of(file)->nlink, 2);
}

static void directories_count_the_subdirectories_that_move(void **unused G_GNUC_UNUSED)
{
    uint64_t a = make(ROOT, "a", DIR_MODE);
    uint64_t b = make(ROOT, "b", DIR_MODE);
    uint64_t moved = make(a, "dir", DIR_MODE);
    uint64_t replaced = make(b, "dir", DIR_MODE);
    uint64_t file = make(a, "file", FILE_MODE);

    assert_int_equal(rename_name(a, "dir", b, "dir", 0), 0);
    assert_int_equal(attr_of(a)->nlink, 2);
    assert_int_equal(attr_of(b)->nlink, 3);
    assert_int_equal(attr_of(replaced)->nlink, 0);

    assert_int_equal(rename_name(a, "file", b, "dir", RENAME_EXCHANGE), 0);
    assert_int_equal(resolve(a, "file"), moved);
    assert_int_equal(resolve(b, "dir"), file);
    assert_int_equal(attr_of(a)->nlink, 3);
    assert_int_equal(attr_of(b)->nlink, 2);
    assert_int_equal(attr_of(moved)->parent, a);
    assert_int_equal(attr_of(file)->parent, b);

    assert_int_equal(rename_name(a, "file", a, "dir", 0), 0);
    assert_int_equal(attr_of(a)->nlink, 3);
}

static void walks_to_the_root_are_bounded(void **unused G_GNUC_UNUSED)
{
    uint64_t dir = ROOT;

    for (int depth = 0; depth <= ACCESS_ANCESTORS_MAX; depth++) {
        dir = make(dir, "d", DIR_MODE);
    }
    make(ROOT, "other", DIR_MODE);
    assert_int_equal(rename_name(ROOT, "other", dir, "other", 0), ELOOP);
    become_user(1000);
    assert_int_equal(try_stat(attr_of(dir)->parent), 0);
    assert_int_equal(try_stat(dir), ELOOP);
}

static void orphans_come_oldest_first_until_purged(void **unused G_GNUC_UNUSED)
{
    uint64_t dir = make(ROOT, "dir", DIR_MODE);
    uint64_t second = make(dir, "second", FILE_MODE);
    uint64_t first = make(ROOT, "first", FILE_MODE);
    uint64_t live = make(ROOT, "live", FILE_MODE);
    StateOrphan orphan;

    assert_int_equal(unlink_name(ROOT, "first"), 0);
    assert_true(fixture.outcome->inodes[0]->orphaned);
    assert_int_equal(rename_name(ROOT, "live", dir, "second", 0), 0);
    assert_int_equal(state_orphans(fixture.state, NULL, &orphan, 1), 1);
    assert_int_equal(orphan.ino, first);
    assert_int_equal(state_orphans(fixture.state, &orphan, &orphan, 1), 1);
    assert_int_equal(orphan.ino, second);
    assert_int_equal(orphan.parent, dir);
    assert_int_equal(orphan.index, fixture.index);
    assert_int_equal(orphan.time_ms / 1000, NOW_SECONDS);
    assert_int_equal(attr_of(second)->parent, 0);

    assert_int_equal(write_extent(first, 0, 10, allocate_block(), 0), 0);
    assert_int_equal(set_xattr(first, "user.a", text("1"), 0), 0);
    purge(first);
    purge(first);
    purge(second);
    purge(live);
    assert_int_equal(try_stat(first), ESTALE);
    assert_int_equal(try_stat(live), 0);
    assert_int_equal(state_orphans(fixture.state, NULL, &orphan, 1), 0);
    assert_int_equal(store_count(fixture.state->xattrs) + store_count(fixture.state->extents), 0);
}

static uint64_t make_unnamed(void)
{
    uint64_t ino = fixture.next_ino;
    Ash__Create *create = MESSAGE(Create, create, .dir = ROOT, .type = S_IFREG, .unnamed = true);

    assert_int_equal(try_create(create, NULL), 0);
    return ino;
}

static int replace_name(uint64_t ino, const char *name)
{
    return change(CHANGE(LINK, .link = MESSAGE(Link, link, .ino = ino, .dir = ROOT,
                                               .name = text(name), .replace = true)));
}

static void an_unnamed_file_is_an_orphan_until_it_takes_a_name(void **unused G_GNUC_UNUSED)
{
    uint64_t old = make(ROOT, "file", S_IFREG | 0644);
    uint64_t new = make_unnamed();
    StateOrphan orphans[2];

    make(ROOT, "dir", S_IFDIR | 0755);
    assert_int_equal(list_dir(ROOT, "", 10)->n_names, 2);
    assert_int_equal(state_orphans(fixture.state, NULL, orphans, 2), 1);
    assert_int_equal(orphans[0].ino, new);
    assert_int_equal(link_name(new, ROOT, "file"), EEXIST);
    assert_int_equal(replace_name(new, "dir"), EISDIR);

    assert_int_equal(replace_name(new, "file"), 0);
    assert_int_equal(resolve(ROOT, "file"), new);
    assert_int_equal(attr_of(new)->nlink, 1);
    assert_int_equal(state_orphans(fixture.state, NULL, orphans, 2), 1);
    assert_int_equal(orphans[0].ino, old);
    assert_int_equal(replace_name(new, "file"), EEXIST);
    assert_int_equal(replace_name(old, "file"), ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STATE_TEST(names_are_any_255_bytes_but_slash_nul_and_dots),
        STATE_TEST(create_checks_its_directory_type_and_number),
        STATE_TEST(symlinks_and_devices_keep_what_they_point_at),
        STATE_TEST(any_date_is_kept_and_bad_values_are_refused),
        STATE_TEST(a_change_stamps_its_time_on_what_it_touches),
        STATE_TEST(a_listing_resumes_after_a_name_in_byte_order),
        STATE_TEST(a_page_is_bounded_in_names_and_in_bytes),
        STATE_TEST(parent_is_right_again_when_one_link_is_left),
        STATE_TEST(link_refuses_directories_orphans_and_too_many),
        STATE_TEST(removal_gives_linux_errors),
        STATE_TEST(rename_gives_linux_errors),
        STATE_TEST(renaming_onto_the_same_inode_does_nothing),
        STATE_TEST(directories_count_the_subdirectories_that_move),
        STATE_TEST(walks_to_the_root_are_bounded),
        STATE_TEST(an_unnamed_file_is_an_orphan_until_it_takes_a_name),
        STATE_TEST(orphans_come_oldest_first_until_purged),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
