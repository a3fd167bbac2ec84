#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/cli/relay.h"
#include "cmd/lifecycle/review_client.h"
#include "cmd/options/config.h"
#include "cmd/options/save.h"
#include "cmd/options/spec.h"
#include "cmd/options/target.h"
#include "cmd/options/variables.h"
#include "sandbox/ready.h"
#include "sandbox/rescue.h"
#include "sandbox/unnamed.h"
#include "serve/client/jobs.h"
#include "serve/client/streams.h"
#include "serve/run_owner.h"
#include "util/clock.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/review/fit.h"

/* The hint for a word that is a whole command line, as ssh would take it. The caller frees it. */
static char *through_a_shell(const char *word)
{
	struct buf text = { 0 };

	if (strchr(word, ' '))
		buf_add_str(&text, "sh -c ");
	text_add_shell_quoted(&text, word);
	return buf_detach(&text);
}

static int run_and_relay(const struct args *args, struct process *process,
			 const struct process_spec *spec, struct err *err)
{
	int status = (args_flag(args, "json") ? relay_run_as_json : relay_run)(process, spec, err);

	if (status == EXIT_NOT_FOUND && !spec->argv[1] && strchr(spec->argv[0], ' ')) {
		AUTO(free) char *command = through_a_shell(spec->argv[0]);

		report_note("no shell reads a command, unless you name one: esq exec -- %s",
			    command);
	}
	return status;
}

static bool read_spec(struct process_spec *spec, struct strlist *env, const struct args *args,
		      struct err *err)
{
	if (!args->rest || !args->rest[0]) {
		AUTO(free) char *command = args->operand_count && !args->rest
						   ? through_a_shell(args->operands[0])
						   : xstrdup("uname -a");

		err_set(err, ERR_USAGE, "no command was given");
		err_hint(err, "put it after two dashes: esq exec -- %s", command);
		return false;
	}
	if (args_flag(args, "tty"))
		add_terminal_type(env);
	if (!add_variables(env, args_values(args, "env"), err))
		return false;
	*spec = (struct process_spec){
		.argv = args->rest,
		.env = strlist_vector(env),
		.cwd = args_value(args, args_flag(args, "cwd") ? "cwd" : "workdir"),
		.user = args_value(args, "user"),
		.pipe_stdin = args_flag(args, "detach") ? args_flag(args, "interactive")
							: !args_flag(args, "no-stdin"),
		.grace_ms = USUAL_GRACE_MS,
		.tty = args_flag(args, "tty"),
		.detach = args_flag(args, "detach"),
	};
	relay_fit_spec(spec);
	if (spec->detach || args_flag(args, "json"))
		spec->merge_stderr = false;
	return args_seconds(args, "timeout", &spec->timeout_ms, err);
}

/* The guest sees only I/O errors, and for writes that it had cached not even those. */
static void warn_of_full_host_disk(const char *dir)
{
	if (host_disk_is_full(dir))
		report_warning("the host's disk is full at %s, so the guest's writes may be lost",
			       dir);
}

/* A patch that is printed whole, and holds all of the work, stands in for the kept one. */
static bool print_diff(struct vm *vm, const char *home, struct err *err)
{
	if (!print_patch_of_sandbox(vm, err))
		return false;
	if (!ferror(stdout) && review_fits_patch(vm))
		rescue_cancel(home);
	return true;
}

static int run_and_finish(const struct args *args, const struct process_spec *spec,
			  const struct sandbox_spec *vm_spec, const char *home,
			  const struct save_options *save, struct err *err)
{
	struct vm_options options;

	if (!spec_vm_options(vm_spec, &options, err))
		return -1;
	options.home = home;

	AUTO(vm_stop) struct vm *vm = vm_start(&options, err);

	if (!vm || (home && !rescue_prepare(vm, vm_spec, home, err)))
		return -1;

	int status = run_and_relay(args, vm_spawn(vm, spec, err), spec, err);

	warn_of_full_host_disk(home ? home : vm_info(vm)->store->cache);
	if (status > 0)
		network_report_refusal(vm_info(vm)->network);

	/* The command may have done its work though esq failed, as when its output had no room. */
	bool shown = status >= 0 && (!args_flag(args, "diff") || print_diff(vm, home, err));
	enum disk_fate fate = keep_at_end(vm, home);

	if (!finish_sandbox(vm, fate, status < 0 ? NULL : save->target, save->compress, err))
		return -1;
	return shown ? status : -1;
}

/* Returns once the VM has gone, and with it any port of the host that it had. */
static int run_in_ready_vm(const struct args *args, const struct process_spec *spec,
			   const struct client *client, int line, struct err *err)
{
	AUTO(close) int lock = owner_open_lock(client->dir);
	AUTO(close) int last_words = owner_watch_end(client->dir);
	int status = run_and_relay(args, client_spawn(client, spec, err), spec, err);

	warn_of_full_host_disk(client->dir);
	close(line);
	owner_wait_for_end(lock, now_ms() + CLIENT_STOP_WAIT_MS);
	if (status > 0)
		owner_hear_end(last_words, &(struct err){ 0 });
	return status;
}

static int run_and_keep_ready(const struct args *args, const struct process_spec *spec,
			      struct sandbox_spec *vm_spec, struct err *err)
{
	int line = -1;
	AUTO(client_free) struct client *client = ready_throwaway_take(vm_spec, &line);

	if (client) {
		ready_throwaway_leave(vm_spec);
		return run_in_ready_vm(args, spec, client, line, err);
	}

	int status = run_and_finish(args, spec, vm_spec, NULL, &(struct save_options){ 0 }, err);

	/* Not sooner, since the next would then download or build the same image. */
	if (status >= 0)
		ready_throwaway_leave(vm_spec);
	return status;
}

static int run_in_new_vm(const struct args *args, const struct process_spec *spec, struct err *err)
{
	AUTO(save_options_release) struct save_options save = { 0 };
	AUTO(spec_release) struct sandbox_spec vm_spec = { 0 };

	if (spec->detach) {
		err_set(err, ERR_USAGE, "--detach needs a sandbox that stays");
		return status_of(err_hint(err, "make one first: esq create NAME"));
	}
	args = with_config(args, err);
	if (!args || !spec_from_args(&vm_spec, args, err) ||
	    !save_options_from_args(&save, args, err))
		return -1;
	if (args_flag(args, "diff") && !require_cow_mount(&vm_spec.grants.mounts, err))
		return -1;
	if (!mount_list_count_cow(&vm_spec.grants.mounts))
		return spec_keep_ready(&vm_spec) == KEEP_READY_ALWAYS && !save.target
			       ? run_and_keep_ready(args, spec, &vm_spec, err)
			       : run_and_finish(args, spec, &vm_spec, NULL, &save, err);

	/* Its disk gets a name, to be found by if we are killed. */
	AUTO(owner_release) struct owner *owner = unnamed_claim_private(err);

	if (!owner)
		return -1;

	int status = run_and_finish(args, spec, &vm_spec, owner->dir, &save, err);

	unnamed_remove(owner, false);
	return status;
}

static int start_job(const struct client *client, const struct process_spec *spec, bool json,
		     struct err *err)
{
	enum process_failure failure = FAILED_BACKEND;
	AUTO(free) char *id = client_start_job(client, spec, &failure, err);
	AUTO(cJSON_Delete) cJSON *job = cJSON_CreateObject();

	if (!id) {
		if (json && failure == FAILED_EXEC)
			print_json_failure(err);
		return status_of_failure(failure, err);
	}
	json_add_string(job, "id", *id ? id : NULL);
	if (json)
		print_json(job);
	else if (*id)
		puts(id);
	return 0;
}

static int exec_run(const struct args *args, struct err *err)
{
	AUTO(strlist_release) struct strlist env = { 0 };
	AUTO(client_free) struct client *client = NULL;
	struct process_spec spec = { 0 };

	if (!read_spec(&spec, &env, args, err) || !choose_sandbox(args, &client, err))
		return -1;
	if (!client)
		return run_in_new_vm(args, &spec, err);
	if (spec.detach)
		return start_job(client, &spec, args_flag(args, "json"), err);

	int status = run_and_relay(args, client_spawn(client, &spec, err), &spec, err);

	warn_of_full_host_disk(client->dir);
	return status < 0 || !args_flag(args, "diff") || print_patch_of_client(client, err) ? status
											    : -1;
}

const struct command cmd_exec = {
	.name = "exec",
	.operands = "[NAME] -- COMMAND [ARG...]",
	.max_operands = 1,
	.takes_rest = true,
	.passes_status = true,
	.summary = "Run a command in a VM",
	.description =
		"Runs in the sandbox NAME, else in ESQ_SANDBOX or the one that the config names,\n"
		"else in the `esq serve` of this directory. Failing those, or given --fresh or "
		"any\n"
		"option that describes a VM, it runs in a new VM that is thrown away afterwards.\n"
		"\n"
		"The exit status is the command's own, or 128 + its signal. 124 is a timeout,\n"
		"125 a failure of esq, 126 a program that cannot run and 127 a missing one.",
	.options =
		(const struct opt[]){
			{ "tty", 't', NULL, "Give the command a terminal" },
			{ "env", 'e', "KEY[=VALUE]", "Set a variable, or pass on its value here" },
			ENV_FILE_OPTION,
			{ "user", 'u', "USER", "Run as this user, or as USER:GROUP" },
			{ "cwd", 'C', "DIR", "Start in this directory of the guest" },
			{ "workdir", 'w', "DIR", "The same, as Docker spells it" },
			{ "timeout", 0, "SECONDS",
			  "End the command, and all that it started, after this long" },
			{ "interactive", 'i', NULL, "With --detach, keep its stdin open" },
			{ "no-stdin", 'n', NULL, "Leave stdin unread" },
			{ "detach", 'd', NULL, "Leave it running as a job, and print its ID" },
			{ "json", 0, NULL, "Print its output and how it ended as one JSON object" },
			{ "diff", 0, NULL, "Then print the changes in --mount-cow as a patch" },
			{ "fresh", 0, NULL, "Use a new VM even if one is running" },
			{ "rm", 0, NULL, "The same, as Docker spells it" },
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ VM_OPTION_GROUPS, &ready_option_group,
						     &save_option_group, NULL },
	.run = exec_run,
};
