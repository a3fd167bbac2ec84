/* esq run, create, recreate and shell. */
#include <sodium.h>

#include "cmd/coding_agents/attach.h"
#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/refresh.h"
#include "cmd/lifecycle/review_client.h"
#include "cmd/options/config.h"
#include "cmd/options/rules.h"
#include "sandbox/named.h"
#include "sandbox/presence.h"
#include "util/report.h"
#include "util/text.h"

enum verb {
	VERB_RUN,
	VERB_CREATE,
	VERB_RECREATE,
};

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
			 is_new && uses_sbx_options(creation, typed)) ||
	    config_write(typed, creation->name, preset ? preset->name : NULL, asked, err))
		return true;
	if (!asked)
		report_warning("%s", err->message);
	return !asked;
}

static int finish(const struct creation *creation, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(creation->name, err);

	if (client && creation->attaches)
		return attach(client, PROGRAM_AGENT, creation, err);
	if (!client || !set_up_unattached(client, creation, err))
		return -1;
	presence_mark(client->dir, MARK_KEPT);
	print_running(creation->args, creation->name);
	return 0;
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
	if (!choose_name(typed, &creation.name, err) ||
	    (!creation.name && verb == VERB_RECREATE && !refuse_no_name(err)))
		return -1;
	if (!creation.name && verb == VERB_RUN)
		creation.name = directory_sandbox_name();
	creation.name = name = creation.name ? xstrdup(creation.name)
					     : xasprintf("box-%06x", randombytes_uniform(1U << 24));

	bool exists = named_exists(name), replaces = exists && verb == VERB_RECREATE;

	if (!creation_read(&creation, typed, err))
		return -1;

	bool ready = replaces ? recreate(&creation, typed, err)
		     : exists ? start_existing(&creation, err)
			      : creation_run(&creation, NULL, err);

	if (!ready || !write_config(&creation, typed, !exists, err))
		return -1;
	return finish(&creation, err);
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

static const struct opt starting_options[] = {
	{ "force-start", 0, NULL, "As in sbx; esq always retries a sandbox that failed" },
	{ 0 },
};

/* clang-format off */
#define SPEC_OPTION \
	{ "spec", 0, "FILE", "Take the options from this JSON, in place of the config", COMPLETE_FILE }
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
	.options = starting_options,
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
	.options = starting_options,
	.groups = (const struct opt_group *const[]){ &project_option_group,
						     &attachment_option_group, &mount_option_group,
						     &mount_pattern_option_group, NULL },
	.run = shell_run,
};
