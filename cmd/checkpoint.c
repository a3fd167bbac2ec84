#include "image/checkpoint.h"

#include <sodium.h>
#include <stdio.h>

#include "cmd/cli/checkpoint_tree.h"
#include "cmd/cli/output.h"
#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/review_client.h"
#include "sandbox/history.h"
#include "util/report.h"
#include "util/text.h"

static bool take(const struct args *args, struct err *err)
{
	const char *name, *given;

	if (!read_name_and_tag(args, &name, &given, err))
		return false;

	AUTO(free) char *tag =
		given ? xstrdup(given) : xasprintf("auto-%08x", randombytes_random());
	AUTO(client_free) struct client *client = client_require(name, err);
	AUTO(cJSON_Delete) cJSON *taken = client ? history_checkpoint(client, tag, err) : NULL;
	AUTO(free) char *size = field_text(json_get(taken, "bytes"));

	if (!taken)
		return false;
	if (args_flag(args, "json"))
		print_json(taken);
	else
		report_note("took the checkpoint '%s' (%s)", tag, size);
	if (!given && !args_flag(args, "json"))
		puts(tag);
	note_changes_held_by(client, "checkpoint");
	return true;
}

static bool delete (const struct client *client, const char *tag, struct err *err)
{
	AUTO(free) char *checked = checkpoint_dir(client->dir, tag, err);
	AUTO(free) char *route = xasprintf("/esq/v1/checkpoints/%s", tag);
	AUTO(owner_release) struct owner *owner = NULL;

	if (!checked || !claim_if_stopped(client, &owner, err))
		return false;
	if (owner)
		return checkpoint_delete(owner->dir, tag, err);

	AUTO(cJSON_Delete) cJSON *reply = client_request(client, "DELETE", route, NULL, err);

	return reply != NULL;
}

static bool delete_and_list(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(args_operand(args, 0), err);

	if (!client)
		return false;
	for (const char *const *tag = args_values(args, "delete"); *tag; tag++)
		if (!delete (client, *tag, err))
			return false;

	AUTO(cJSON_Delete) cJSON *list = checkpoint_list(client->dir, err);

	if (list && args_flag(args, "json"))
		print_json(list);
	else if (list && args_flag(args, "list"))
		print_checkpoint_tree(list);
	return list != NULL;
}

static int checkpoint_run(const struct args *args, struct err *err)
{
	bool takes = !args_flag(args, "list") && !args_flag(args, "delete");

	if (takes || args->operand_count <= 1)
		return status_of(takes ? take(args, err) : delete_and_list(args, err));
	err_set(err, ERR_USAGE, "--list and --delete take only a NAME");
	return status_of(err_hint(err, "see `esq help checkpoint`"));
}

const struct command cmd_checkpoint = {
	.name = "checkpoint",
	.operands = "[NAME] [TAG]",
	.max_operands = 2,
	.summary = "Capture a sandbox's memory, processes and disk, to come back to",
	.description =
		"`esq revert` returns to it, and `esq fork --from` starts copies of it. It stores\n"
		"only what has changed. Files in --mount-rw folders are the host's, and are not\n"
		"part of it. Without TAG, one is made up and printed.",
	.options =
		(const struct opt[]){
			{ "list", 'l', NULL, "Show the tree of checkpoints" },
			{ "delete", 'd', "TAG", "Remove that checkpoint; repeatable" },
			JSON_OPTION,
			{ 0 },
		},
	.run = checkpoint_run,
};
