#include "cli/copy/side.h"

static Node *node_new(const Node *like, uint64_t parent, const char *folder, const char *name)
{
    Node *node = g_new(Node, 1);

    *node = (Node){like->side, like->fs, parent, g_build_filename(folder, name, NULL),
                   .name = g_strdup(name)};
    return node;
}

Node *node_child(const Node *dir, const char *name)
{
    return node_new(dir, dir->stat.st_ino, dir->path, name);
}

Node *node_sibling(const Node *node, const char *name)
{
    g_autofree char *folder = g_path_get_dirname(node->path);

    return node_new(node, node->parent, folder, name);
}

Node *node_copy(const Node *node)
{
    Node *copy = g_memdup2(node, sizeof *node);

    copy->path = g_strdup(node->path);
    copy->name = g_strdup(node->name);
    return copy;
}

void node_free(Node *node)
{
    g_free(node->path);
    g_free(node->name);
    g_free(node);
}

bool node_is_same(const Node *a, const Node *b)
{
    return a->side == b->side && a->stat.st_dev == b->stat.st_dev &&
           a->stat.st_ino == b->stat.st_ino;
}
