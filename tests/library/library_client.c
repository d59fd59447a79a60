/* A program that calls libashlar for the cluster tests.
 *
 *     library_client CONFIG read|write|list|create|unlink|chmod PATH
 *     library_client CONFIG fill PATH COUNT
 *
 * It always says that it is root and that permissions have been checked, which must get a `user`
 * identity nothing. `fill` makes empty files in a folder. The exit status is the errno. */
#include "client/ashlar.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>

static const AshlarCaller root = {.checked = true};

typedef struct {
    Ashlar *fs;
    uint64_t ino;
    uint64_t dir;
    const char *name;
    uint64_t count;
} Target;

static int read_file(const Target *target)
{
    AshlarFile *file = NULL;
    char text[256];

    int result = ashlar_open(target->fs, &root, target->ino, O_RDONLY, &file);
    ssize_t size = result ?: ashlar_read(file, &root, text, sizeof text, 0);
    if (size < 0) {
        return (int)size;
    }
    printf("%.*s", (int)size, text);
    return 0;
}

static int write_file(const Target *target)
{
    AshlarFile *file = NULL;

    int result = ashlar_open(target->fs, &root, target->ino, O_WRONLY, &file);
    ssize_t size = result ?: ashlar_write(file, &root, "+", 1, ASHLAR_APPEND);
    return size < 0 ? (int)size : ashlar_close(file, &root);
}

static bool print_name(void *data G_GNUC_UNUSED, const char *name,
                       const AshlarAttr *attr G_GNUC_UNUSED)
{
    return puts(name) >= 0;
}

static int list(const Target *target)
{
    return ashlar_list(target->fs, &root, target->ino, "", print_name, NULL);
}

static int make_file(const Target *target, const char *name)
{
    return ashlar_make(target->fs, &root, target->ino, name, S_IFREG | 0644, 0, NULL, NULL);
}

static int create(const Target *target)
{
    return make_file(target, "created");
}

static int fill(const Target *target)
{
    int result = 0;

    for (uint64_t i = 0; i < target->count && result == 0; i++) {
        char name[ASHLAR_NAME_MAX + 1];

        g_snprintf(name, sizeof name, "%08" G_GUINT64_FORMAT, i);
        result = make_file(target, name);
    }
    return result;
}

static int unlink_file(const Target *target)
{
    return ashlar_unlink(target->fs, &root, target->dir, target->name);
}

static int open_to_all(const Target *target)
{
    return ashlar_set_attr(target->fs, &root, target->ino, NULL, ASHLAR_SET_MODE,
                           &(struct stat){.st_mode = ACCESSPERMS}, NULL);
}

static int carry_out(Ashlar *fs, const char *verb, const char *path, const char *count)
{
    static const struct {
        const char *verb;
        int (*call)(const Target *target);
    } rows[] = {
        {"read", read_file},     {"write", write_file},  {"list", list}, {"create", create},
        {"unlink", unlink_file}, {"chmod", open_to_all}, {"fill", fill},
    };
    g_autofree char *name = g_path_get_basename(path);
    AshlarAttr attr;

    int result = ashlar_resolve(fs, &root, ASHLAR_ROOT, path, true, &attr);
    for (size_t i = 0; i < G_N_ELEMENTS(rows) && result == 0; i++) {
        if (g_str_equal(verb, rows[i].verb)) {
            return rows[i].call(&(Target){fs, attr.stat.st_ino, attr.parent, name,
                                          count != NULL ? g_ascii_strtoull(count, NULL, 10) : 0});
        }
    }
    return result ?: -EINVAL;
}

int main(int argc, char **argv)
{
    g_autofree char *message = NULL;
    Ashlar *fs = NULL;

    if (argc < 4) {
        return EINVAL;
    }
    AshlarOptions options = {.config = argv[1], .write_behind = g_str_equal(argv[2], "fill")};
    int result = ashlar_connect(&options, &fs, &message);
    if (result < 0) {
        g_printerr("%s\n", message);
        return -result;
    }
    result = carry_out(fs, argv[2], argv[3], argv[4]);
    int closed = ashlar_disconnect(fs);
    return -(result ?: closed);
}
