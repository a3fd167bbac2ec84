/* esq run, create, recreate and shell. */
#include <sodium.h>
#include <sys/stat.h>

#include "cmd/cli/output.h"
#include "cmd/coding_agents/attach.h"
#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/refresh.h"
#include "cmd/lifecycle/review_client.h"
#include "cmd/options/config.h"
#include "cmd/options/rules.h"
#include "cmd/options/target.h"
#include "sandbox/named.h"
#include "sandbox/presence.h"
#include "util/report.h"
#include "util/text.h"

enum verb {
	VERB_RUN,
	VERB_CREATE,
	VERB_RECREATE,
};

/* `docker run IMAGE` would otherwise install an agent, in a sandbox with the image's name. */
static bool check_not_image(enum verb verb, const struct args *args, struct err *err)
{
	const char *word = args_operand(args, 0);
	bool has_habit =
		args_flag(args, "rm") || args_flag(args, "interactive") || args_flag(args, "tty");

	if (!word || named_exists(word) || args_flag(args, "image") || args_flag(args, "os") ||
	    args_flag(args, "agent") || args_flag(args, "name"))
		return true;
	if (verb == VERB_RUN && (has_habit || looks_like_image(word))) {
		err_set(err, ERR_USAGE, "`esq run` starts a coding agent, and takes no image");
		return err_hint(err,
				"run a command with `esq exec --image %s -- COMMAND`, or name the "
				"agent's sandbox with --name",
				word);
	}
	return named_check_name(word, err) ||
	       (looks_like_image(word) &&
		err_hint(err, "for a sandbox of that image: %s NAME --image %s", args->path, word));
}

/* Leaves *name NULL if nothing names a sandbox. */
static bool choose_name(const struct args *args, const char **name, struct err *err)
{
	const char *flagged = args_value(args, "name");

	*name = args->operand_count ? args->operands[0] : flagged;
	if (flagged && !streq(flagged, *name)) {
		err_set(err, ERR_USAGE, "--name %s and the operand %s name two sandboxes", flagged,
			*name);
		return err_hint(err, "leave out one; the agent's arguments go after `--`");
	}
	if (!*name && args_flag(args, "rm"))
		return true;
	if (!*name)
		*name = given_or_env(NULL, "ESQ_SANDBOX");
	if (!*name && !config_name(name, err))
		return false;
	if (!*name)
		*name = client_default_name(NULL);
	return !*name || named_check_name(*name, err);
}

/* Where a file describes the sandbox, a key that was taken out of it must not linger. */
static bool recreate(struct creation *creation, const struct args *typed, struct err *err)
{
	AUTO(client_free) struct client *old = client_locate(creation->name, err);
	const char *configured;

	if (!old || !config_name(&configured, err))
		return false;

	bool is_described =
		args_flag(typed, "spec") || (configured && streq(configured, creation->name) &&
					     !sandbox_is_foreign(creation->name));

	return (is_described || creation_inherit(creation, old, err)) &&
	       confirm_removal(typed, creation->name, err) && creation_run(creation, old, err);
}

static bool start_existing(struct creation *creation, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(creation->name, err);

	return client && refresh_sandbox(creation, client, err) &&
	       (creation->attaches || ensure_running(client, err));
}

/* A sandbox made with none of sbx's options leaves no file behind. */
static bool uses_sbx_options(const struct creation *creation, const struct args *typed)
{
	for (size_t i = 0; i < typed->given_count; i++)
		if (typed->given[i].group == &project_option_group ||
		    typed->given[i].group == &attachment_option_group)
			return true;
	return creation->settings.preset && !args_flag(typed, "spec");
}

static bool write_config(const struct creation *creation, const struct args *typed, bool is_new,
			 struct err *err)
{
	const struct preset *preset = creation->settings.preset;
	bool asked = args_flag(typed, "write-config");

	if (!args_switch(typed, "write-config", "no-write-config",
			 is_new && !args_flag(typed, "rm") && uses_sbx_options(creation, typed)) ||
	    config_write(typed, creation->name, preset ? preset->name : NULL, asked, err))
		return true;
	if (!asked)
		report_warning("%s", err->message);
	return !asked;
}

static void note_mounts(const struct client *client, const struct args *typed)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };

	if (args_flag(typed, "mount") && spec_read(&spec, client->dir, &(struct err){ 0 }))
		note_plain_mounts(typed, &spec.grants.mounts);
}

/* Gives up the turn on the name before an agent starts, which may run for days. */
static int finish(const struct creation *creation, int *turn, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(creation->name, err);

	if (client)
		note_mounts(client, creation->typed);
	if (client && creation->attaches) {
		close_fd(turn);
		return attach(client, PROGRAM_AGENT, creation, err);
	}
	if (!client || !set_up_unattached(client, creation, err))
		return -1;
	presence_mark(client->dir, MARK_KEPT);
	print_running(creation->args, creation->name);
	return 0;
}

/* For --rm. Another command may remove the sandbox meanwhile, and make a new one of its name. */
static int finish_and_remove(const struct creation *creation, int *turn, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(creation->name, err);
	AUTO(close) int lock = client ? owner_open_lock(client->dir) : -1;
	int status = finish(creation, turn, err);
	struct err failure;
	struct stat st;

	close_fd(turn);
	*turn = named_take_turn(creation->name);
	if (client && fstat(lock, &st) == 0 && st.st_nlink &&
	    !keep_and_remove(client, false, &failure))
		print_failure(&failure);
	return status;
}

static int carry_out(enum verb verb, const struct args *typed, struct err *err)
{
	bool attaches = args_switch(typed, "attach", "no-attach", verb == VERB_RUN);
	AUTO(creation_release) struct creation creation = { .attaches = attaches,
							    .needs_agent =
								    attaches || verb == VERB_RUN };
	AUTO(free) char *name = NULL;

	if (attaches && args_flag(typed, "json"))
		return status_of(err_set(err, ERR_USAGE, "--json needs --no-attach"));
	if (!attaches && typed->rest && *typed->rest) {
		err_set(err, ERR_USAGE, "--no-attach starts no agent for the words after `--`");
		return status_of(err_hint(err, "give them to the `esq run` that attaches"));
	}
	if (!check_not_image(verb, typed, err) || !choose_name(typed, &creation.name, err) ||
	    (!creation.name && verb == VERB_RECREATE && !refuse_no_name(err)))
		return -1;
	if (!creation.name && verb == VERB_RUN && !args_flag(typed, "rm"))
		creation.name = directory_sandbox_name();
	creation.name = name = creation.name ? xstrdup(creation.name)
					     : xasprintf("box-%06x", randombytes_uniform(1U << 24));

	AUTO(close) int turn = named_take_turn(name);
	bool exists = named_exists(name), replaces = exists && verb == VERB_RECREATE;

	if (exists && args_flag(typed, "rm")) {
		err_set(err, ERR_NAME_TAKEN, "--rm is for a new sandbox, and '%s' exists", name);
		return status_of(err_hint(err, "leave out the name, or --rm"));
	}
	if (!creation_read(&creation, typed, err))
		return -1;

	bool ready = replaces ? recreate(&creation, typed, err)
		     : exists ? start_existing(&creation, err)
			      : creation_run(&creation, NULL, err);

	if (!ready || !write_config(&creation, typed, !exists, err))
		return -1;
	return (args_flag(typed, "rm") ? finish_and_remove : finish)(&creation, &turn, err);
}

static int run_run(const struct args *args, struct err *err)
{
	return carry_out(VERB_RUN, args, err);
}

static int create_run(const struct args *args, struct err *err)
{
	return carry_out(VERB_CREATE, args, err);
}

static int recreate_run(const struct args *args, struct err *err)
{
	return carry_out(VERB_RECREATE, args, err);
}

static const struct opt_group *const create_groups[] = { &outcome_option_group, &label_option_group,
							 SANDBOX_OPTION_GROUPS, NULL };

/* clang-format off */
#define SPEC_OPTION \
	{ "spec", 0, "FILE", "Take the options from this JSON, in place of the config", COMPLETE_FILE }
#define ATTACHING_OPTIONS \
	{ "interactive", 'i', NULL, "Pass on stdin, as is done anyway" }, \
	{ "tty", 't', NULL, "Give it a terminal even if this command has none" }, \
	{ "force-start", 0, NULL, "As in sbx; esq always retries a sandbox that failed" }
/* clang-format on */

#define SBX_MOUNTS \
	"Here --mount PATH[:GUEST] is as in sbx: PATH appears at its own path, and writes\n" \
	"stay in the VM unless --project-path or --writable-mounts is given."

const struct command cmd_run = {
	.name = "run",
	.operands = "[NAME] [-- ARG...]",
	.max_operands = 1,
	.takes_rest = true,
	.summary = "Run a coding agent inside a VM",
	.description =
		"Creates the sandbox if it is missing, starts it if it is stopped, and runs its\n"
		"agent (by default pi) with the ARGs. The agent reaches its vendor and the "
		"package\n"
		"registries, and sees only a placeholder for your API key. The exit status is the\n"
		"agent's.\n"
		"  esq run --agent codex --project-path .\n"
		"\n" SBX_MOUNTS,
	.options = (const struct opt[]){ { "rm", 0, NULL,
					   "Make a new sandbox, and remove it afterwards" },
					 ATTACHING_OPTIONS,
					 { 0 } },
	.groups = create_groups,
	.run = run_run,
};

const struct command cmd_create = {
	.name = "create",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Make a named sandbox that keeps its disk, and start it",
	.description =
		"It runs in the background until `esq stop`. Without NAME it gets a made-up one,\n"
		"which is printed. If the sandbox exists, it is only started. Every command in it\n"
		"gets the variables of --env, and the other options for attaching are its "
		"defaults.\n"
		"\n" SBX_MOUNTS,
	.options = (const struct opt[]){ SPEC_OPTION, { 0 } },
	.groups = create_groups,
	.run = create_run,
};

const struct command cmd_recreate = {
	.name = "recreate",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Remove a sandbox and make it afresh",
	.description =
		"Its disk and checkpoints are lost. If the config names it, it takes the config's\n"
		"options; otherwise it keeps its own, but for those that are given again.",
	.options = (const struct opt[]){ { "force", 'f', NULL, "Do not ask first" },
					 DISCARD_OPTION,
					 SPEC_OPTION,
					 { 0 } },
	.groups = create_groups,
	.run = recreate_run,
};

/* An `esq serve` keeps the mounts that it has. */
static bool refuse_mounts(const struct args *args, struct err *err)
{
	for (size_t i = 0; i < args->given_count; i++) {
		const struct given_opt *given = &args->given[i];

		if (given->group != &mount_option_group &&
		    given->group != &mount_pattern_option_group &&
		    !streq(given->opt->name, "writable-mounts"))
			continue;
		err_set(err, ERR_USAGE, "--%s has no effect on a running server", given->opt->name);
		return err_hint(err, "add a folder to it with `esq mount`");
	}
	return true;
}

static int shell_run(const struct args *args, struct err *err)
{
	AUTO(creation_release) struct creation creation = { .typed = args,
							    .args = args,
							    .attaches = true };
	AUTO(client_free) struct client *client =
		choose_name(args, &creation.name, err) ? client_locate(creation.name, err) : NULL;

	if (!client)
		return status_of(!creation.name && err->kind == ERR_NOT_FOUND &&
				 refuse_no_name(err));
	if (!client->name)
		return refuse_mounts(args, err) ? attach(client, PROGRAM_SHELL, &creation, err)
						: -1;
	creation.name = client->name;
	if (!creation_read(&creation, args, err) || !refresh_sandbox(&creation, client, err))
		return -1;
	note_mounts(client, args);
	return attach(client, PROGRAM_SHELL, &creation, err);
}

const struct command cmd_shell = {
	.name = "shell",
	.operands = "[NAME] [-- ARG...]",
	.max_operands = 1,
	.takes_rest = true,
	.summary = "Open a shell in a sandbox",
	.description = "Starts the sandbox if it is stopped, and runs bash, or else sh, with the "
		       "ARGs. The\n"
		       "shell has the user, variables and git settings that an agent would.\n"
		       "\n" SBX_MOUNTS,
	.options = (const struct opt[]){ ATTACHING_OPTIONS, { 0 } },
	.groups = (const struct opt_group *const[]){ &project_option_group,
						     &attachment_option_group, &mount_option_group,
						     &mount_pattern_option_group, NULL },
	.run = shell_run,
};
