#include "gateway/paths.h"

#include <fcntl.h>
#include <unistd.h>

int paths_find(Request *request, const char *path, AshlarAttr *attr)
{
    int result = ashlar_resolve(request->fs, &request->caller, ASHLAR_ROOT, path, true, attr);

    return result == -ENOTDIR || result == -ESTALE ? -ENOENT : result;
}

int paths_find_file(Request *request, const char *path, int wanted, AshlarAttr *attr)
{
    int result = paths_find(request, path, attr);

    if (result == -ENOENT) {
        return request_fail(request, ENOENT, "File does not exist: %s", path);
    }
    if (result == 0 && !S_ISREG(attr->stat.st_mode)) {
        return request_fail(request, ENOENT, "Path is not a file: %s", path);
    }
    return result ?: ashlar_access(request->fs, &request->caller, attr->stat.st_ino, wanted);
}

int paths_open(Request *request, const char *path, int access, AshlarFile **file, AshlarAttr *attr)
{
    return paths_find_file(request, path, access == O_RDONLY ? R_OK : W_OK, attr)
               ?: ashlar_open(request->fs, &request->caller, attr->stat.st_ino, access, file);
}

int paths_find_place(Request *request, const char *path, Place *place)
{
    place->name = strrchr(path, '/') + 1;
    g_autofree char *parent = g_strndup(path, place->name - path);

    return ashlar_resolve(request->fs, &request->caller, ASHLAR_ROOT, parent, true, &place->dir);
}

/* Moves *dir to the directory of that name in it, which another client may be making too. */
static int enter_or_make(Request *request, const char *name, mode_t mode, AshlarAttr *dir)
{
    uint64_t parent = dir->stat.st_ino;

    int result = ashlar_resolve(request->fs, &request->caller, parent, name, true, dir);
    if (result == -ENOENT) {
        result =
            ashlar_make(request->fs, &request->caller, parent, name, S_IFDIR | mode, 0, NULL, dir);
    }
    if (result == -EEXIST) {
        result = ashlar_resolve(request->fs, &request->caller, parent, name, true, dir);
    }
    return result ?: S_ISDIR(dir->stat.st_mode) ? 0 : -ENOTDIR;
}

int paths_make_place(Request *request, const char *path, mode_t mode, Place *place)
{
    int result = paths_find_place(request, path, place);

    if (result != -ENOENT) {
        return result;
    }
    g_auto(GStrv) names = g_strsplit(path + 1, "/", -1);
    result = ashlar_stat(request->fs, &request->caller, ASHLAR_ROOT, &place->dir);
    for (char **name = names; result == 0 && name[1] != NULL; name++) {
        result = enter_or_make(request, *name, mode | S_IWUSR | S_IXUSR, &place->dir);
    }
    return result;
}

int paths_check_making(Request *request, const char *path)
{
    g_autofree char *missing = g_strdup(path);
    Place place;
    int result;

    /* The root always exists, so this ends. */
    while ((result = paths_find_place(request, missing, &place)) == -ENOENT) {
        *strrchr(missing, '/') = '\0';
    }
    return result
               ?: ashlar_access(request->fs, &request->caller, place.dir.stat.st_ino, W_OK | X_OK);
}

int paths_make_directory(Request *request, const char *path, mode_t mode)
{
    Place place;

    int result = paths_make_place(request, path, mode, &place);
    if (result < 0 || place.name[0] == '\0') {
        return result;
    }
    result = enter_or_make(request, place.name, mode, &place.dir);
    return result == -ENOTDIR ? -EEXIST : result;
}

int paths_look(Request *request, const Place *place, AshlarAttr *attr)
{
    if (place->name[0] == '\0') {
        *attr = place->dir;
        return 0;
    }
    return ashlar_lookup(request->fs, &request->caller, place->dir.stat.st_ino, place->name, attr);
}

int paths_check_removal(Request *request, const AshlarAttr *dir, const AshlarAttr *child)
{
    uint32_t uid = request->caller.uid;

    if ((dir->stat.st_mode & S_ISVTX) && uid != 0 && uid != dir->stat.st_uid &&
        uid != child->stat.st_uid) {
        return -EPERM;
    }
    return ashlar_access(request->fs, &request->caller, dir->stat.st_ino, W_OK | X_OK);
}
