/* esq apply and esq discard. */
#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/lifecycle/review_client.h"
#include "image/store.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/review/ignored.h"
#include "vm/review/review.h"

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

static void print_conflict(const cJSON *change, bool forced, bool is_dry)
{
	AUTO(free) char *path = shown_path(change);
	AUTO(buf_release) struct buf saved = { 0 };

	text_add_one_line(&saved, text_of(change, "savedAs"));
	if (saved.len)
		report_warning("the host wrote %s twice meanwhile; one version is in %s", path,
			       saved.data);
	else if (json_get(change, "meanwhile"))
		report_warning("left as it is, since the host changed it meanwhile: %s", path);
	else if (forced)
		report_warning("%s the host's change: %s", is_dry ? "would replace" : "replaced",
			       path);
	else if (json_get(change, "openForWriting"))
		report_warning("a program on the host has it open for writing: %s", path);
	else
		report_warning("conflict: %s", path);
}

static void print_held(const cJSON *change)
{
	AUTO(free) char *path = shown_path(change);

	if (streq(text_of(change, "held"), "nameTaken"))
		report_note("not written, since the host has that name in another spelling or as a "
			    "guest-only directory: %s",
			    path);
	else if (streq(text_of(change, "held"), "directoryMode"))
		report_note("the guest's mode is not applied to a directory that the host has: %s",
			    path);
	else
		note_hold(change);
}

/* Whether a conflict stopped it before the first write. */
static bool was_refused(const cJSON *result)
{
	const cJSON *conflicts = json_get(result, "conflicts"), *change;

	cJSON_ArrayForEach(change, conflicts)
		if (json_get(change, "meanwhile"))
			return false;
	return !cJSON_IsTrue(json_get(result, "applied")) && !json_get(result, "written")->child &&
	       cJSON_GetArraySize(conflicts);
}

static void print_applied(const cJSON *result, bool forced)
{
	AUTO(free) char *ignored = ignored_summary(result);
	bool is_dry = json_get(result, "dryRun");
	const cJSON *change;

	cJSON_ArrayForEach(change, json_get(result, "written")) {
		AUTO(free) char *path = shown_path(change);

		printf("%s\t%s\n", json_string(json_get(change, "status")), path);
	}
	fflush(stdout);
	if (ignored)
		report_note("%s %s", is_dry ? "would also apply" : "also applied", ignored);
	cJSON_ArrayForEach(change, json_get(result, "written")) {
		AUTO(free) char *path = shown_path(change);

		if (json_get(change, "merged"))
			report_note("%s with the host's edits: %s",
				    is_dry ? "would merge" : "merged", path);
	}
	cJSON_ArrayForEach(change, json_get(result, "conflicts"))
		print_conflict(change, forced, is_dry);
	if (was_refused(result))
		return;
	cJSON_ArrayForEach(change, json_get(result, "held"))
		print_held(change);
}

/* Whether it is all applied. */
static bool show_result(const cJSON *result, const struct args *args)
{
	if (args_flag(args, "json"))
		print_json_at_end(result);
	else
		print_applied(result, args_flag(args, "force"));
	return cJSON_IsTrue(json_get(result, "applied"));
}

static void note_move(const cJSON *head)
{
	report_note("your branch is now at %.12s, %s", text_of(head, "to"),
		    cJSON_IsTrue(json_get(head, "merged"))
			    ? "a merge of the guest's commits with yours"
			    : "the guest's last commit");
	if (*text_of(head, "from"))
		report_note("to go back, run `esq apply --undo` and `git reset %.12s`",
			    text_of(head, "from"));
	else
		report_note("to go back, run `esq apply --undo` and `git update-ref -d HEAD && git "
			    "reset`");
}

static void note_outcome(const cJSON *result)
{
	const cJSON *head = json_get(result, "head");

	if (head)
		note_move(head);
	else if (json_get(result, "branches"))
		report_note("the guest has no commit that your branch lacks");
	else if (cJSON_IsTrue(json_get(result, "gitObjects")))
		report_note(COMMITS_NOTE);
	else if (!json_get(result, "written")->child && !json_get(result, "held")->child &&
		 !json_get(result, "ignored"))
		report_note("there is nothing to apply");
	if (json_get(result, "dryRun"))
		report_note("this was a dry run, so nothing was written");
}

static bool apply_files(const struct client *client, const struct args *args, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	json_add_bool(body, "force", args_flag(args, "force"));
	json_add_bool(body, "held", args_flag(args, "held"));
	if (args_flag(args, "incomplete"))
		json_add_bool(body, "incomplete", true);
	if (args_flag(args, "dry-run"))
		json_add_bool(body, "dryRun", true);
	if (args_flag(args, "no-merge"))
		json_add_bool(body, "noMerge", true);
	if (args_flag(args, "with-commits"))
		json_add_bool(body, "withCommits", true);
	if (args_flag(args, "with-commits") && client->name)
		json_add_string(body, "remote", client->name);

	AUTO(cJSON_Delete) cJSON *result =
		review_request_list(client, args, "/esq/v1/apply", body, err);

	if (!result)
		return false;
	if (!show_result(result, args)) {
		err_set(err, ERR_HOST_CHANGED, "%s %s applied: the host has changed the same files",
			was_refused(result) ? "nothing" : "not everything",
			args_flag(args, "dry-run") ? "would be" : "was");
		return err_hint(err, "keep the host's with `esq discard -- PATH`, or the guest's "
				     "with `esq apply --force`");
	}
	if (!args_flag(args, "json"))
		note_outcome(result);
	return true;
}

static bool undo(const struct args *args, struct err *err)
{
	AUTO(free) char *cwd = getcwd(NULL, 0);
	AUTO(store_close) struct store store = { 0 };
	const struct undo_request request = {
		.sandbox = args_operand(args, 0),
		.cwd = cwd,
		.mount = args_value(args, "mount"),
		.redo = args_flag(args, "redo"),
		.force = args_flag(args, "force"),
	};
	AUTO(cJSON_Delete) cJSON *result = store_open(&store, &(struct store_options){ 0 }, err)
						   ? review_undo(store.state, &request, err)
						   : NULL;

	if (!result)
		return false;
	if (!show_result(result, args)) {
		err_set(err, ERR_HOST_CHANGED,
			"%s was put back: the host has changed those files since",
			was_refused(result) ? "nothing" : "not everything");
		return err_hint(err, "%s",
				json_get(result, "conflicts")->child
					? "add --force to go ahead; what that replaces is kept too"
					: "move away what is in the way, and run this again");
	}
	if (!args_flag(args, "json"))
		report_note("%s the apply of %s to %s; `esq apply --%s` takes that back",
			    request.redo ? "redid" : "undid", text_of(result, "appliedAt"),
			    text_of(result, "hostPath"), request.redo ? "undo" : "redo");
	return true;
}

static bool check_options(const struct args *args, struct err *err)
{
	bool commits = args_flag(args, "commits");
	int modes = commits + args_flag(args, "undo") + args_flag(args, "redo");
	bool chooses = (args->rest && args->rest[0]) || args_flag(args, "held") ||
		       args_flag(args, "incomplete");

	if (modes > 1)
		return err_set(err, ERR_USAGE, "give only one of --commits, --undo and --redo");
	if (args_flag(args, "with-commits") && args->rest && args->rest[0])
		return err_set(err, ERR_USAGE, "--with-commits takes no PATH");
	if (commits && (chooses || args_flag(args, "force")))
		return err_set(err, ERR_USAGE,
			       "--commits takes no PATH, --force, --held or --incomplete");
	return !modes || !chooses ||
	       err_set(err, ERR_USAGE, "--undo and --redo take no PATH, --held or --incomplete");
}

static int apply_run(const struct args *args, struct err *err)
{
	if (!check_options(args, err))
		return -1;
	if (args_flag(args, "undo") || args_flag(args, "redo"))
		return status_of(undo(args, err));

	AUTO(client_free) struct client *client = review_client(args, err);

	return status_of(client && (args_flag(args, "commits") ? fetch_commits
							       : apply_files)(client, args, err));
}

const struct command cmd_apply = {
	.name = "apply",
	.operands = "[NAME] [-- PATH...]",
	.max_operands = 1,
	.takes_rest = true,
	.summary = "Write the guest's changes in a --mount-cow folder to the host",
	.description =
		"Edits to different lines of a file are merged. After any other conflict with\n"
		"the host's changes, nothing is written. Files that make the host run code, such\n"
		"as git hooks and .envrc, are held back and listed. A PATH is as in `esq diff`.\n"
		"What an apply replaces or removes is kept for --undo, which needs no sandbox.",
	.options =
		(const struct opt[]){
			{ "dry-run", 'n', NULL, "Only say what would be written" },
			{ "force", 'f', NULL, "In a conflict, write over the host's own changes" },
			{ "no-merge", 0, NULL,
			  "Count each file that both sides changed as a conflict" },
			{ "held", 0, NULL, "Write the files that can run code too" },
			{ "incomplete", 0, NULL, "Write what a crash may have cut short too" },
			{ "with-commits", 0, NULL,
			  "Bring the guest's commits into your branch too" },
			{ "commits", 0, NULL,
			  "Instead, fetch the guest's commits as esq/NAME/BRANCH" },
			{ "undo", 0, NULL, "Instead, put back what the last apply changed" },
			{ "redo", 0, NULL, "Instead, take back the last --undo" },
			SHOW_IGNORED_OPTION,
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

	if (args_flag(args, "no-keep"))
		json_add_bool(body, "noKeep", true);

	AUTO(cJSON_Delete) cJSON *result =
		client ? review_request(client, args, "/esq/v1/discard", body, err) : NULL;
	const cJSON *in_use = json_get(result, "inUse"), *path;

	if (!result)
		return -1;
	if (args_flag(args, "json"))
		print_json_at_end(result);
	else
		review_report_mount(result);
	cJSON_ArrayForEach(path, in_use) {
		AUTO(buf_release) struct buf shown = { 0 };

		text_add_one_line(&shown, json_string(path));
		report_warning("not discarded: %s", buf_str(&shown));
	}
	if (!in_use->child)
		return 0;
	err_set(err, ERR_CONFLICT,
		"some changes are in use in the guest, are too new, or lie below a changed file");
	return status_of(err_hint(err, "end the programs that use them, and discard again"));
}

const struct command cmd_discard = {
	.name = "discard",
	.operands = "[NAME] [-- PATH...]",
	.max_operands = 1,
	.takes_rest = true,
	.summary = "Drop the guest's changes in a --mount-cow folder",
	.description =
		"The guest sees the host's files there again. With no PATH, its commits go too.\n"
		"The changes are first kept as a patch, and the commits as a bundle.",
	.options =
		(const struct opt[]){
			{ "no-keep", 0, NULL,
			  "Keep no patch or bundle, and give up what none could hold" },
			MOUNT_CHOICE_OPTION,
			JSON_OPTION,
			{ 0 },
		},
	.run = discard_run,
};
