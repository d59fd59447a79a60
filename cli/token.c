/* ashlar token: signs a token for the gateways with the configuration folder's key. */
#include "cli/token.h"

#include "common/clock.h"
#include "common/units.h"
#include "proto/delegation.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_LIFETIME "7d"
#define MAX_LIFETIME_MS (UINT64_C(366) * 24 * 3600 * 1000)
#define MAX_ID (UINT32_MAX - 1)

static uint64_t parse_lifetime(const char *text)
{
    uint64_t ms;

    if (!units_parse_duration(text, &ms) || ms == 0 || ms > MAX_LIFETIME_MS) {
        program_usage_error("--lifetime takes a duration such as 12h, up to 366d, not \"%s\"",
                            text);
    }
    return ms;
}

static void act_as_given(Principal *principal, const char *uid, char **gids)
{
    if (!identity_is_trusted(&principal->identity)) {
        program_usage_error("%s is a user identity, which acts only as itself: leave out --uid "
                            "and --gid",
                            principal->identity.name);
    }
    if (uid == NULL || gids == NULL || g_strv_length(gids) > IDENTITY_MAX_GIDS) {
        program_usage_error("give --uid together with 1 to %d of --gid", IDENTITY_MAX_GIDS);
    }
    principal->uid = command_number("--uid", uid, 0, MAX_ID);
    principal->gid_count = g_strv_length(gids);
    for (size_t i = 0; i < principal->gid_count; i++) {
        principal->gids[i] = command_number("--gid", gids[i], 0, MAX_ID);
    }
}

/* The token may then do what its maker could do through a mount. */
static void act_as_this_process(Principal *principal)
{
    int count = getgroups(IDENTITY_MAX_GIDS - 1, principal->gids + 1);

    if (count < 0) {
        program_usage_error("a token holds at most %d groups; choose with --uid and --gid",
                            IDENTITY_MAX_GIDS);
    }
    principal->uid = geteuid();
    principal->gids[0] = getegid();
    principal->gid_count = 1 + count;
}

char *token_from_command_line(Invocation *call, Config **config)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *lifetime = NULL;
    g_autofree char *uid = NULL;
    g_auto(GStrv) gids = NULL;
    const GOptionEntry options[] = {
        COMMAND_CONFIG_OPTION(call),
        {"lifetime", 0, 0, G_OPTION_ARG_FILENAME, &lifetime,
         "How long the token lasts (default: " DEFAULT_LIFETIME ")", "DURATION"},
        {"uid", 0, 0, G_OPTION_ARG_FILENAME, &uid, "The user that it acts as (default: you)", "N"},
        {"gid", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &gids,
         "A group of that user; the first is primary", "N"},
        G_OPTION_ENTRY_NULL,
    };
    Principal principal;

    command_parse(call, options);
    uint64_t lifetime_ms = parse_lifetime(lifetime ?: DEFAULT_LIFETIME);
    *config = config_load(program_config_dir(call->config), &error);
    if (*config == NULL) {
        program_fail("%s", error->message);
        return NULL;
    }
    principal_init(&principal, &(*config)->identity);
    if (uid != NULL || gids != NULL) {
        act_as_given(&principal, uid, gids);
    } else if (identity_is_trusted(&principal.identity)) {
        act_as_this_process(&principal);
    }
    principal.issued_ms = clock_wall_ms();
    principal.expires_ms = principal.issued_ms + lifetime_ms;
    return delegation_sign(*config, &principal);
}

int command_token(Invocation *call)
{
    g_autoptr(Config) config = NULL;
    g_autofree char *token = token_from_command_line(call, &config);

    if (token == NULL) {
        return EXIT_FAILURE;
    }
    puts(token);
    return EXIT_SUCCESS;
}
