#include "cmd/cli/output.h"
#include "cmd/lifecycle/named.h"
#include "image/checkpoint.h"
#include "sandbox/history.h"
#include "serve/api/discovery.h"
#include "util/report.h"

static void note_host_folders(const struct client *client)
{
	AUTO(cJSON_Delete) cJSON *reply =
		client_request(client, "GET", "/mounts", NULL, &(struct err){ 0 });
	const cJSON *mount;

	cJSON_ArrayForEach(mount, json_get(reply, "mounts"))
		if (mount_writes_to_host(mount))
			report_note("files in %s are the host's, and were not reverted",
				    json_string(json_get(mount, "hostPath")));
}

/* The one that was taken or reverted to last. The caller frees it. */
static char *current_tag(const struct client *client, struct err *err)
{
	char *tag = NULL;

	if (disk_read_last_used(client->dir, &tag, err) && !tag) {
		err_set(err, ERR_NO_SUCH_CHECKPOINT,
			"the sandbox is at no checkpoint, or at one that was deleted");
		err_hint(err, "name one that `esq checkpoint --list` shows, or take one first");
	}
	return tag;
}

static int revert_run(const struct args *args, struct err *err)
{
	const char *name, *given;
	AUTO(client_free) struct client *client =
		read_name_and_tag(args, &name, &given, err) ? client_use(name, err) : NULL;

	if (!client)
		return -1;

	AUTO(free) char *tag = given ? xstrdup(given) : current_tag(client, err);
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		tag ? checkpoint_open(client->dir, tag, err) : NULL;

	if (!checkpoint || !history_revert(client, tag, args_flag(args, "disk-only"), err))
		return -1;
	if (!given)
		report_note("reverted to the checkpoint '%s'", tag);
	note_host_folders(client);

	AUTO(cJSON_Delete) cJSON *description = checkpoint_describe(checkpoint);

	if (args_flag(args, "json"))
		print_json(description);
	return 0;
}

const struct command cmd_revert = {
	.name = "revert",
	.operands = "[NAME] [TAG]",
	.max_operands = 2,
	.summary = "Return a sandbox to a checkpoint",
	.description =
		"Without TAG, it is the one that was last taken or reverted to.\n"
		"Commands that are running end with an error. A stopped sandbox is started. Every\n"
		"checkpoint is kept. Files in --mount-rw folders are the host's, and stay as\n"
		"they are. So do the mounts, their patterns and the network policy.",
	.options =
		(const struct opt[]){
			{ "disk-only", 0, NULL,
			  "Boot from its disk, for when its memory cannot load" },
			JSON_OPTION,
			{ 0 },
		},
	.run = revert_run,
};
