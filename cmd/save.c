#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/review_client.h"
#include "cmd/options/mounts.h"
#include "image/save.h"
#include "sandbox/spec_file.h"
#include "sandbox/spec_vm.h"
#include "serve/api/discovery.h"
#include "vm/history.h"

static cJSON *save_stopped(const struct owner *owner, const char *target, bool compress,
			   struct err *err)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	AUTO(store_close) struct store store = { 0 };

	/* A damaged spec must not keep anyone from their disk. */
	spec_read(&spec, owner->dir, &(struct err){ 0 });

	const struct store_options options = spec_store_options(&spec);

	if (!store_open(&store, &options, err) ||
	    !save_stopped_sandbox(&store, owner->dir, target, compress, err))
		return NULL;
	return describe_save(target);
}

static cJSON *save_running(const struct client *client, const char *target, bool compress,
			   struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	json_add_bool(body, "compress", compress);
	if (!add_path_field(body, "path", target, err))
		return NULL;
	return client_request(client, "POST", "/esq/v1/save", body, err);
}

static int save_run(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = find_leading(client_use, args, err);
	AUTO(free) char *target = client ? save_target(last_operand(args), err) : NULL;
	AUTO(owner_release) struct owner *owner = NULL;
	bool compress = args_flag(args, "compress");

	if (!target || !claim_if_stopped(client, &owner, err))
		return -1;

	AUTO(cJSON_Delete) cJSON *saved = owner ? save_stopped(owner, target, compress, err)
						: save_running(client, target, compress, err);

	if (!saved)
		return -1;
	if (args_flag(args, "json"))
		print_json(saved);
	else
		puts(target);
	note_changes_held_by(client, "save");
	return 0;
}

const struct command cmd_save = {
	.name = "save",
	.operands = "[NAME] SAVE",
	.min_operands = 1,
	.max_operands = 2,
	.complete = COMPLETE_DIRECTORY,
	.summary = "Write a sandbox's disk as a save, which --image and Quicksand load",
	.description =
		"The VM keeps running. SAVE is a path, or a name in ./.quicksand/sandboxes. An\n"
		"older save there is replaced in one step. Files in mounts are not included.",
	.options =
		(const struct opt[]){
			{ "compress", 0, NULL, "Make it small, which takes longer" },
			JSON_OPTION,
			{ 0 },
		},
	.run = save_run,
};
