#include "cmd/cli/output.h"
#include "cmd/lifecycle/named.h"
#include "image/checkpoint.h"
#include "serve/api/discovery.h"
#include "util/report.h"
#include "vm/grants.h"

static bool revert_disk(const struct client *client, const char *tag, struct err *err)
{
	if (!client->name) {
		err_set(err, ERR_USAGE, "--disk-only is for a named sandbox");
		return err_hint(err, "leave it out to get the memory too");
	}

	AUTO(owner_release) struct owner *owner = stop_and_claim(client, false, err);

	/* Claiming the sandbox may have migrated it. */
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		owner ? checkpoint_open(owner->dir, tag, err) : NULL;

	return checkpoint && grants_hold_for_next_start(owner->dir, err) &&
	       checkpoint_revert_disk(checkpoint, owner->dir, err) &&
	       start_claimed(owner, NULL, err);
}

static bool revert_all(const struct client *client, const char *tag, struct err *err)
{
	AUTO(owner_release) struct owner *owner = NULL;
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	if (!claim_if_stopped(client, &owner, err))
		return false;
	if (owner)
		return start_claimed(owner, tag, err);
	json_add_string(body, "tag", tag);

	AUTO(cJSON_Delete) cJSON *reply =
		client_request(client, "POST", "/esq/v1/revert", body, err);

	return reply != NULL;
}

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

static int revert_run(const struct args *args, struct err *err)
{
	const char *tag = last_operand(args);
	AUTO(client_free) struct client *client = find_leading(client_use, args, err);
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		client ? checkpoint_open(client->dir, tag, err) : NULL;

	if (!checkpoint || !(args_flag(args, "disk-only") ? revert_disk(client, tag, err)
							  : revert_all(client, tag, err)))
		return -1;
	note_host_folders(client);

	AUTO(cJSON_Delete) cJSON *description = checkpoint_describe(checkpoint);

	if (args_flag(args, "json"))
		print_json(description);
	return 0;
}

const struct command cmd_revert = {
	.name = "revert",
	.operands = "[NAME] TAG",
	.min_operands = 1,
	.max_operands = 2,
	.summary = "Return a sandbox to a checkpoint",
	.description =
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
