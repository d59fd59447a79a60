/* ashlar hadoop-conf: writes all that Hadoop's tools and Spark need to reach the gateways. */
#include "cli/admin.h"
#include "cli/token.h"
#include "common/error.h"
#include "common/files.h"
#include "proto/delegation.h"

#include <openssl/ssl.h>
#include <stdlib.h>

#define SITE_FILE "core-site.xml"
#define TRUST_FILE "truststore.jks"
#define SPARK_FILE "spark.options"
#define ENV_FILE "env.sh"

#define JKS_MAGIC 0xfeedfeed
#define JKS_VERSION 2
#define JKS_TRUSTED_CERTIFICATE 2
#define JKS_DIGEST_SALT "Mighty Aphrodite"
#define JKS_PASSWORD "changeit" /* Java's usual one. The store holds nothing secret. */
#define SHA1_BYTES 20

static void put_big_endian(GString *out, uint64_t value, size_t size)
{
    uint64_t big = GUINT64_TO_BE(value);

    g_string_append_len(out, (const char *)&big + sizeof big - size, (gssize)size);
}

static void put_java_text(GString *out, const char *text)
{
    put_big_endian(out, strlen(text), sizeof(uint16_t));
    g_string_append(out, text);
}

static void seal_trust_store(GString *store)
{
    g_autoptr(GChecksum) sha1 = g_checksum_new(G_CHECKSUM_SHA1);
    uint8_t digest[SHA1_BYTES];

    for (const char *letter = JKS_PASSWORD; *letter != '\0'; letter++) {
        g_checksum_update(sha1, (const uint8_t[]){0, *letter}, sizeof(uint16_t));
    }
    g_checksum_update(sha1, (const uint8_t *)JKS_DIGEST_SALT, strlen(JKS_DIGEST_SALT));
    g_checksum_update(sha1, (const uint8_t *)store->str, (gssize)store->len);
    g_checksum_get_digest(sha1, digest, &(gsize){sizeof digest});
    g_string_append_len(store, (const char *)digest, sizeof digest);
}

/* A Java key store with the cluster's authority. Hadoop can read no format that OpenSSL writes. */
static GString *make_trust_store(const Config *config)
{
    STACK_OF(X509) *authorities = X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(config->tls));
    GString *store = g_string_new(NULL);
    uint8_t *der = NULL;
    int size = i2d_X509(sk_X509_value(authorities, 0), &der);

    g_assert(size > 0);
    put_big_endian(store, JKS_MAGIC, sizeof(uint32_t));
    put_big_endian(store, JKS_VERSION, sizeof(uint32_t));
    put_big_endian(store, 1, sizeof(uint32_t)); /* How many entries. */
    put_big_endian(store, JKS_TRUSTED_CERTIFICATE, sizeof(uint32_t));
    put_java_text(store, "ashlar");
    put_big_endian(store, clock_wall_ms(), sizeof(uint64_t));
    put_java_text(store, "X.509");
    put_big_endian(store, size, sizeof(uint32_t));
    g_string_append_len(store, (const char *)der, size);
    seal_trust_store(store);
    OPENSSL_free(der);
    sk_X509_pop_free(authorities, X509_free);
    return store;
}

static void add_property(GString *xml, const char *name, const char *value)
{
    g_autofree char *line = g_markup_printf_escaped(
        "  <property><name>%s</name><value>%s</value></property>\n", name, value);

    g_string_append(xml, line);
}

/* Only with a nameservice does Hadoop move on to another gateway, or resume a read that was cut. */
static void add_nameservice(GString *xml, const Ash__ClusterStatus *status)
{
    g_autoptr(GString) ids = g_string_new(NULL);

    add_property(xml, "dfs.nameservices", DELEGATION_NAMESERVICE);
    for (size_t i = 0; i < status->n_gateways; i++) {
        g_autofree char *name = g_strdup_printf(
            "dfs.namenode.https-address." DELEGATION_NAMESERVICE ".gateway%zu", i + 1);

        add_property(xml, name, status->gateways[i]);
        g_string_append_printf(ids, "%sgateway%zu", i > 0 ? "," : "", i + 1);
    }
    add_property(xml, "dfs.ha.namenodes." DELEGATION_NAMESERVICE, ids->str);
    add_property(xml, "dfs.client.failover.proxy.provider." DELEGATION_NAMESERVICE,
                 "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider");
}

static GString *make_site(const char *dir, const Ash__ClusterStatus *status)
{
    g_autofree char *trust_path = g_build_filename(dir, TRUST_FILE, NULL);
    GString *xml = g_string_new("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<configuration>\n");

    add_nameservice(xml, status);
    add_property(xml, "ssl.client.truststore.location", trust_path);
    add_property(xml, "ssl.client.truststore.password", JKS_PASSWORD);
    /* Or Parquet makes a connection for every 16 KiB. */
    add_property(xml, "parquet.hadoop.vectored.io.enabled", "false");
    return g_string_append(xml, "</configuration>\n");
}

/* Spark does not pass HADOOP_TOKEN on to its executors unless told to. The option that tells it is
 * in a file, where other users cannot see it as they would on a command line. */
static GString *make_env(const char *dir, const char *token)
{
    g_autofree char *spark_option = g_strconcat("@", dir, "/" SPARK_FILE, NULL);
    g_autofree char *for_spark = g_shell_quote(spark_option);
    g_autofree char *quoted_option = g_shell_quote(for_spark);
    g_autofree char *quoted_dir = g_shell_quote(dir);
    GString *script = g_string_new(NULL);

    g_string_printf(script,
                    "# Source this to use swebhdfs://" DELEGATION_NAMESERVICE
                    "/. Whoever reads it can act as you.\n"
                    "export HADOOP_CONF_DIR=%s\n"
                    "export HADOOP_TOKEN=%s\n"
                    "export SPARK_SUBMIT_OPTS=\"${SPARK_SUBMIT_OPTS:-} \"%s\n",
                    quoted_dir, token, quoted_option);
    return script;
}

static int save(const char *dir, const char *name, const GString *contents, mode_t mode,
                GError **error)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);

    return files_replace(path, contents->str, contents->len, mode, error);
}

/* A folder that this command wrote is refreshed. Any other must be empty, since it might be a
 * Hadoop installation's own. */
static int prepare_folder(const char *dir, GError **error)
{
    g_autofree char *marker = g_build_filename(dir, SPARK_FILE, NULL);

    return g_file_test(marker, G_FILE_TEST_EXISTS) ? 0 : files_make_empty_dir(dir, 0755, error);
}

static int write_folder(const char *dir, const Config *config, const Ash__ClusterStatus *status,
                        const char *token, GError **error)
{
    g_autoptr(GString) spark = g_string_new(NULL);
    g_autoptr(GString) trust = make_trust_store(config);
    g_autoptr(GString) site = make_site(dir, status);
    g_autoptr(GString) env = make_env(dir, token);

    g_string_printf(spark, "-Dspark.executorEnv.HADOOP_TOKEN=%s\n", token);
    int result = prepare_folder(dir, error) ?: save(dir, SPARK_FILE, spark, 0600, error);
    result = result ?: save(dir, TRUST_FILE, trust, 0644, error);
    result = result ?: save(dir, SITE_FILE, site, 0644, error);
    return result ?: save(dir, ENV_FILE, env, 0600, error);
}

int command_hadoop_conf(Invocation *call)
{
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Config) config = NULL;
    g_autoptr(GError) error = NULL;
    g_autofree char *token = token_from_command_line(call, &config);
    LeaderFinder finder;

    if (token == NULL) {
        return EXIT_FAILURE;
    }
    g_autofree char *dir = g_canonicalize_filename(call->argv[1], NULL);
    if (!g_utf8_validate(dir, -1, NULL)) {
        return program_fail("Hadoop cannot name %s, which is not UTF-8", dir);
    }
    leader_finder_init(&finder, config);
    const Ash__ClusterStatus *status = admin_status(&finder, ADMIN_TIMEOUT_MS, arena, &error);
    if (status != NULL && status->n_gateways == 0) {
        return program_fail("no gateway is running; start ashlar-gateway on each storage host");
    }
    if (status == NULL || write_folder(dir, config, status, token, &error) < 0) {
        return program_fail("%s", error->message);
    }
    g_autofree char *env_path = g_build_filename(dir, ENV_FILE, NULL);
    g_autofree char *quoted = command_quote(env_path);
    command_print("swebhdfs://" DELEGATION_NAMESERVICE "/ works through %zu gateway%s after:",
                  status->n_gateways, command_plural(status->n_gateways));
    command_print("    . %s", quoted);
    command_print("Workers on other hosts need %s/" TRUST_FILE " at that same path.", dir);
    return EXIT_SUCCESS;
}
