#include "fuse-client/kernel.h"

#include <errno.h>

struct Kernel {
    const Mount *mount;
    GMutex lock;
    GCond idle;
    struct fuse_session *session;
    unsigned calls;
};

Kernel *kernel_new(const Mount *mount)
{
    Kernel *kernel = g_new0(Kernel, 1);

    kernel->mount = mount;
    g_mutex_init(&kernel->lock);
    g_cond_init(&kernel->idle);
    return kernel;
}

void kernel_free(Kernel *kernel)
{
    g_cond_clear(&kernel->idle);
    g_mutex_clear(&kernel->lock);
    g_free(kernel);
}

void kernel_attach(Kernel *kernel, struct fuse_session *session)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&kernel->lock);

    kernel->session = session;
}

void kernel_detach(Kernel *kernel)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&kernel->lock);

    kernel->session = NULL;
    while (kernel->calls > 0) {
        g_cond_wait(&kernel->idle, &kernel->lock);
    }
}

/* Unless this returns NULL, end_call() must follow. */
static struct fuse_session *begin_call(Kernel *kernel)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&kernel->lock);

    kernel->calls += kernel->session != NULL;
    return kernel->session;
}

static void end_call(Kernel *kernel)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&kernel->lock);

    if (--kernel->calls == 0 && kernel->session == NULL) {
        g_cond_broadcast(&kernel->idle);
    }
}

static int forget_inode(Kernel *kernel, uint64_t ino, off_t offset, off_t length)
{
    struct fuse_session *session = begin_call(kernel);
    int result = 0;

    if (session != NULL) {
        fuse_ino_t node = mount_swap_root(kernel->mount, ino);

        result = fuse_lowlevel_notify_inval_inode(session, node, offset, length);
        end_call(kernel);
    }
    return result;
}

bool kernel_forget_attributes(Kernel *kernel, uint64_t ino)
{
    const off_t no_pages = -1;

    return forget_inode(kernel, ino, no_pages, 0) != -ENOENT;
}

void kernel_forget_pages(Kernel *kernel, uint64_t ino, off_t offset, off_t length)
{
    forget_inode(kernel, ino, offset, length);
}

void kernel_forget_name(Kernel *kernel, uint64_t dir, const char *name)
{
    struct fuse_session *session = begin_call(kernel);

    if (session != NULL) {
        fuse_ino_t node = mount_swap_root(kernel->mount, dir);

        fuse_lowlevel_notify_inval_entry(session, node, name, strlen(name));
        end_call(kernel);
    }
}
