/* Making a running guest ready for a person: their user, time, git settings and logins. */
#ifndef ESQ_CMD_CODING_AGENTS_GUEST_SETUP_H
#define ESQ_CMD_CODING_AGENTS_GUEST_SETUP_H

#include "cmd/options/sbx.h"
#include "sandbox/client.h"

/* The named user, who is added if missing, or for NULL the image's. The caller frees it. */
char *choose_user(const struct client *client, const char *named, struct err *err);

/* The settings must name a user that exists. */
bool set_up_guest(const struct client *client, const struct sandbox_settings *settings,
		  const struct args *args, struct err *err);

/* Adds the user if missing, and gives their id. */
bool set_up_user(const struct client *client, const char *user, uint64_t *uid, struct err *err);

/* Logs Codex in with the key's placeholder, unless it has a login. */
bool set_up_codex_login(const struct client *client, const char *user, struct err *err);

#endif
