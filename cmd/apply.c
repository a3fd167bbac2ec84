/* esq apply and esq discard. */
#include <stdio.h>

#include "cmd/output.h"
#include "cmd/reviewing.h"
#include "util/report.h"
#include "util/text.h"

static bool fetch_commits(const struct client *client, const struct args *args, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();
	const cJSON *branch;

	if (client->name)
		json_add_string(body, "remote", client->name);

	AUTO(cJSON_Delete) cJSON *result =
		review_request(client, args, "/esq/v1/commits", body, err);
	const cJSON *branches = json_get(result, "branches");

	if (!result)
		return false;
	if (args_flag(args, "json")) {
		print_json(result);
		return true;
	}
	cJSON_ArrayForEach(branch, branches) {
		AUTO(buf_release) struct buf name = { 0 };

		text_add_one_line(&name, json_string(branch));
		puts(buf_str(&name));
	}
	fflush(stdout);
	report_note("%s", branches->child ? "review these with git; no file was changed"
					  : "the guest has no new commits");
	return true;
}

static void print_applied(const cJSON *result)
{
	bool applied = cJSON_IsTrue(json_get(result, "applied"));
	const cJSON *change;

	cJSON_ArrayForEach(change, json_get(result, "written")) {
		AUTO(free) char *path = shown_path(change);

		printf("%s\t%s\n", json_string(json_get(change, "status")), path);
	}
	fflush(stdout);
	cJSON_ArrayForEach(change, json_get(result, "conflicts")) {
		AUTO(free) char *path = shown_path(change);

		report_warning("%s: %s", applied ? "replaced the host's change" : "conflict", path);
	}
	if (!applied)
		return;
	cJSON_ArrayForEach(change, json_get(result, "held"))
		note_hold(change);
	if (cJSON_IsTrue(json_get(result, "gitObjects")))
		report_note("if the guest has made commits, `esq apply --commits` fetches them");
	else if (!json_get(result, "written")->child && !json_get(result, "held")->child)
		report_note("there is nothing to apply");
}

static bool apply_files(const struct client *client, const struct args *args, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	json_add_bool(body, "force", args_flag(args, "force"));
	json_add_bool(body, "held", args_flag(args, "held"));

	AUTO(cJSON_Delete) cJSON *result = review_request(client, args, "/esq/v1/apply", body, err);

	if (!result)
		return false;
	(args_flag(args, "json") ? print_json : print_applied)(result);
	if (cJSON_IsTrue(json_get(result, "applied")))
		return true;
	err_set(err, ERR_CONFLICT, "nothing was applied: the host has changed the same files");
	return err_hint(err, "keep the host's with `esq discard -- PATH`, or the guest's with "
			     "`esq apply --force`");
}

static int apply_run(const struct args *args, struct err *err)
{
	bool commits = args_flag(args, "commits");

	if (commits && (args->rest || args_flag(args, "force") || args_flag(args, "held")))
		return status_of(
			err_set(err, ERR_USAGE, "--commits takes no PATH, --force or --held"));

	AUTO(client_free) struct client *client = review_client(args, err);

	return status_of(client && (commits ? fetch_commits : apply_files)(client, args, err));
}

const struct command cmd_apply = {
	.name = "apply",
	.operands = "[NAME] [-- PATH...]",
	.max_operands = 1,
	.takes_rest = true,
	.summary = "Write the guest's changes in a --mount-cow folder to the host",
	.description =
		"If the host has changed one of the same files, nothing is written. Files that\n"
		"make the host run code, such as git hooks and .envrc, are held back and listed.",
	.options =
		(const struct opt[]){
			{ "force", 'f', NULL, "Write over the host's own changes" },
			{ "held", 0, NULL, "Write the files that can run code too" },
			{ "commits", 0, NULL,
			  "Instead, fetch the guest's commits as esq/NAME/BRANCH" },
			MOUNT_CHOICE_OPTION,
			JSON_OPTION,
			{ 0 },
		},
	.run = apply_run,
};

static int discard_run(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = review_client(args, err);
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();
	AUTO(cJSON_Delete) cJSON *result =
		client ? review_request(client, args, "/esq/v1/discard", body, err) : NULL;
	const cJSON *in_use = json_get(result, "inUse"), *path;

	if (!result)
		return -1;
	if (args_flag(args, "json"))
		print_json(result);
	cJSON_ArrayForEach(path, in_use) {
		AUTO(buf_release) struct buf shown = { 0 };

		text_add_one_line(&shown, json_string(path));
		report_warning("not discarded: %s", buf_str(&shown));
	}
	if (!in_use->child)
		return 0;
	err_set(err, ERR_CONFLICT,
		"some changes are in use in the guest, or lie below a changed file");
	return status_of(err_hint(err, "end the programs that use them, and discard again"));
}

const struct command cmd_discard = {
	.name = "discard",
	.operands = "[NAME] [-- PATH...]",
	.max_operands = 1,
	.takes_rest = true,
	.summary = "Drop the guest's changes in a --mount-cow folder",
	.description =
		"The guest sees the host's files there again. With no PATH, its commits go too.",
	.options = (const struct opt[]){ MOUNT_CHOICE_OPTION, JSON_OPTION, { 0 } },
	.run = discard_run,
};
