/* What the commands that deal with copy-on-write mounts share. */
#ifndef ESQ_CMD_LIFECYCLE_REVIEW_CLIENT_H
#define ESQ_CMD_LIFECYCLE_REVIEW_CLIENT_H

#include "cmd/cli/command.h"
#include "sandbox/mount_list.h"
#include "sandbox/unapplied.h"

/* clang-format off */
#define MOUNT_CHOICE_OPTION \
	{ "mount", 0, "MOUNT", "Of several, this one (default: the one that you are in)" }
#define SHOW_IGNORED_OPTION \
	{ "show-ignored", 0, NULL, "List the files that git ignores on a terminal too" }
#define DISCARD_OPTION \
	{ "discard", 0, NULL, "Keep no patch of the unapplied changes in --mount-cow" }
/* clang-format on */

#define COMMITS_NOTE \
	"if the guest has made commits, `esq apply --with-commits` brings them too, and " \
	"`esq apply --commits` only fetches them"

/* The sandbox NAME, started if need be; see client_for_review. */
struct client *review_client(const struct args *args, struct err *err);

/* Adds the mount, the directory and the paths after -- to the body, and posts it. */
cJSON *review_request(const struct client *client, const struct args *args, const char *route,
		      cJSON *body, struct err *err);

/* The same, but on a terminal the result only counts what git ignores, unless --show-ignored. */
cJSON *review_request_list(const struct client *client, const struct args *args, const char *route,
			   cJSON *body, struct err *err);

/* A change's path, safe for a terminal. The caller frees it. */
char *shown_path(const cJSON *change);

/* Says why a change is held back, if it is. */
void note_hold(const cJSON *change);

/* Says that what was just taken of the sandbox holds its unapplied changes, if it can have any. */
void note_changes_held_by(const struct client *client, const char *what);

/* In diff.c, for exec --diff: prints the patch of a running sandbox, or of one that we own. */
bool require_cow_mount(const struct mount_list *mounts, struct err *err);
bool print_patch_of_client(const struct client *client, struct err *err);
bool print_patch_of_sandbox(struct vm *vm, struct err *err);

#endif
