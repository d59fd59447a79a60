/* local.h - the folder of a cluster that runs on one machine, and the processes that serve it.
 *
 *     conf/             the authority, the settings and the admin identity
 *     identities/NAME   a node's configuration folder, whose settings are a link to conf's;
 *                       its presence is what makes NAME a member
 *     NAME/             a node's data
 *     mnt/              the mount
 *     run/NAME.pid, log/NAME.log
 *
 * Every node has its own address in one /24 of 127.0.0.0/8, and all use one port. Both are drawn
 * at random when the cluster is made, and are read back from the first NameNode's address. */
#pragma once

#include "common/datadir.h"
#include "proto/pki.h"

#define LOCAL_MAX_DATANODES 200

/* In the order of starting. A new kind of daemon is a row of local_kinds. */
enum local_kind {
    LOCAL_NAMENODE,
    LOCAL_DATANODE,
    LOCAL_GATEWAY,
    LOCAL_MOUNT,
    LOCAL_KIND_COUNT,
};

typedef struct {
    const char *prefix; /* Of its members' names; the whole name if there is only one. */
    const char *program;
    unsigned host_base; /* Member N has the address x.x.x.(host_base + N). */
    bool stores;        /* It has a data folder, and there may be several. */
} LocalKind;

extern const LocalKind local_kinds[LOCAL_KIND_COUNT];

typedef struct {
    enum local_kind kind;
    unsigned number; /* From 1. */
    char *name;
    char *folder;   /* Its data, mount point or else identity, by which its process is known. */
    char *identity; /* Its configuration folder. */
    char *pid_path;
    char *log_path;
    int pidfd; /* -1 unless it was found running or has been started. */
    bool started_here;
} LocalMember;

typedef struct {
    char *dir; /* Absolute, without symbolic links. */
    char *conf;
    GPtrArray *members[LOCAL_KIND_COUNT];
    int lock_fd;
} LocalCluster;

bool local_exists(const char *dir);

/* Makes DIR and its conf/, with that many NameNodes on addresses that are free. */
int local_create(const char *dir, Settings *settings, unsigned namenode_count, GError **error);

/* Waits until no other `ashlar local` works on the folder, and finds its members' processes. */
LocalCluster *local_open(const char *dir, GError **error);
void local_close(LocalCluster *cluster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LocalCluster, local_close)

/* Enrolls and formats new nodes until the cluster has `count` of that kind. */
int local_grow(LocalCluster *cluster, const Settings *settings, enum local_kind kind,
               unsigned count, GError **error);

/* Prepares a node's data folder. */
int local_format(const LocalMember *node, const Settings *settings, GError **error);

Address local_address(const LocalMember *node, const Settings *settings);

int local_start(LocalMember *member, const Settings *settings, GError **error);

bool local_is_mounted(const LocalMember *mount);

/* Detaches whatever is mounted there, even if it is busy or its process has gone. */
int local_detach(const LocalMember *mount, GError **error);
