/* esq diff, and the patch of exec --diff. */
#include <signal.h>
#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/lifecycle/review_client.h"
#include "cmd/options/mounts.h"
#include "util/child.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/review/ignored.h"
#include "vm/review/review.h"

#define STAT_BAR_MAX 40
#define STAT_NAME_MAX 60

#define BOLD "\033[1m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define CYAN "\033[36m"
#define PLAIN "\033[m"

static bool wants_colour(void)
{
	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");

	return isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
	       !(terminal && streq(terminal, "dumb"));
}

static const char *colour_of(const char *line, bool *in_hunk)
{
	if (*line == '@' || *line == 'd')
		*in_hunk = *line == '@';
	if (!*in_hunk)
		return BOLD;
	return *line == '@' ? CYAN : *line == '+' ? GREEN : *line == '-' ? RED : NULL;
}

static void copy_patch(FILE *patch, FILE *out, bool coloured)
{
	AUTO(free) char *line = NULL;
	bool in_hunk = false;
	size_t size = 0;

	for (ssize_t len; (len = getline(&line, &size, patch)) > 0 && !ferror(out);) {
		const char *colour = coloured ? colour_of(line, &in_hunk) : NULL;

		if (colour)
			fprintf(out, "%s%.*s" PLAIN "\n", colour, (int)len - 1, line);
		else
			fwrite(line, 1, (size_t)len, out);
	}
}

/* False if there is no pager to use. */
static bool page_patch(FILE *patch)
{
	AUTO(free) char *less = path_find_program("less");
	const char *pager = getenv("PAGER") ? getenv("PAGER") : less ? "less" : "";
	int ends[2];

	if (!*pager || !isatty(STDOUT_FILENO) || !os_pipe(ends))
		return false;

	AUTO(free) char *script = xasprintf("export LESS=\"${LESS-FRX}\"; %s", pager);
	const int fds[] = { ends[0], STDOUT_FILENO, STDERR_FILENO };
	pid_t pid = child_start(&(struct child_spec){ .argv = STRINGS("/bin/sh", "-c", script),
						      .fds = fds,
						      .fd_count = ARRAY_SIZE(fds) },
				&(struct err){ 0 });
	FILE *out = fdopen(ends[1], "w");

	close(ends[0]);
	signal(SIGINT, SIG_IGN);
	if (pid > 0)
		copy_patch(patch, out, wants_colour());
	fclose(out);
	if (pid > 0)
		child_wait(pid);
	return pid > 0;
}

/* Takes the descriptor. */
static void show_patch(int fd, bool may_page)
{
	bool is_empty = lseek(fd, 0, SEEK_END) == 0;
	FILE *patch = fdopen(fd, "r");

	rewind(patch);
	if (!is_empty && !(may_page && page_patch(patch))) {
		/* esq diff has nothing left to clean up, so `| head` may end it quietly. */
		if (may_page)
			signal(SIGPIPE, SIG_DFL);
		copy_patch(patch, stdout, wants_colour());
	}
	fclose(patch);
	fflush(stdout);
}

static void note_what_else(const cJSON *diff, bool after_patch)
{
	AUTO(free) char *ignored = ignored_summary(diff);
	const cJSON *change;

	cJSON_ArrayForEach(change, json_get(diff, "changes")) {
		AUTO(free) char *path = shown_path(change);

		if (streq(text_of(change, "held"), "directoryMode"))
			report_note("the guest has another mode, which is never applied: %s", path);
		else if (json_get(change, "held"))
			note_hold(change);
		else if (after_patch && json_get(change, "notInPatch"))
			report_note("changed in a way that a patch cannot show: %s", path);
		if (json_get(change, "conflict"))
			report_warning("the host has changed this too: %s", path);
		if (json_get(change, "merged"))
			report_note("shown as merged with the host's edits: %s", path);
	}
	if (ignored)
		report_note("not shown without `esq diff --show-ignored`: %s", ignored);
	if (cJSON_IsTrue(json_get(diff, "gitObjects")))
		report_note(COMMITS_NOTE);
}

static bool print_patch(const struct client *client, const struct args *args, bool may_page,
			struct err *err)
{
	AUTO(free) char *path = xasprintf("%s/patch-%d", client->dir, (int)getpid());
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	unlink(path);
	json_add_bool(body, "exact", !isatty(STDOUT_FILENO));

	AUTO(close) int fd =
		add_path_field(body, "patchFile", path, err) ? create_file(path, err) : -1;
	AUTO(cJSON_Delete) cJSON *diff =
		fd < 0 ? NULL : review_request_list(client, args, "/esq/v1/diff", body, err);

	unlink(path);
	if (!diff)
		return false;
	show_patch(take_fd(&fd), may_page);
	note_what_else(diff, true);
	return true;
}

bool require_cow_mount(const struct mount_list *mounts, struct err *err)
{
	if (mount_list_count_cow(mounts) == 1)
		return true;
	err_set(err, ERR_USAGE, "--diff needs exactly one --mount-cow");
	return err_hint(err, "try: esq exec --mount-cow . --diff -- COMMAND");
}

bool print_patch_of_client(const struct client *client, struct err *err)
{
	return print_patch(client, &(struct args){ 0 }, false, err);
}

bool print_patch_of_sandbox(struct vm *vm, struct err *err)
{
	AUTO(free) char *cwd = getcwd(NULL, 0);
	AUTO(close) int fd = os_unnamed_file(vm_info(vm)->store->cache);
	const struct patch_output output = { isatty(STDOUT_FILENO) ? PATCH_READABLE : PATCH_EXACT,
					     fd };

	if (fd < 0)
		return err_sys(err, errno, "cannot create a file for the patch");

	AUTO(cJSON_Delete) cJSON *diff =
		review_diff(vm, &(struct review_scope){ .cwd = cwd }, &output, err);
	const cJSON *change;

	if (!diff)
		return false;
	show_patch(take_fd(&fd), false);
	cJSON_ArrayForEach(change, json_get(diff, "changes")) {
		AUTO(free) char *path = shown_path(change);

		if (json_get(change, "notInPatch"))
			report_note("changed, but not in the patch: %s", path);
	}
	return true;
}

static void print_names(const cJSON *changes)
{
	const cJSON *change;

	cJSON_ArrayForEach(change, changes) {
		AUTO(free) char *path = shown_path(change);

		printf("%s\t%s\n", json_string(json_get(change, "status")), path);
	}
}

static void print_bar(char sign, int64_t lines, int64_t most, const char *colour)
{
	int64_t len = most <= STAT_BAR_MAX ? lines : (lines * STAT_BAR_MAX + most - 1) / most;

	fputs(colour && len ? colour : "", stdout);
	for (int64_t i = 0; i < len; i++)
		putchar(sign);
	fputs(colour && len ? PLAIN : "", stdout);
}

static void print_stat(const cJSON *changes)
{
	int64_t most = 0, added = 0, removed = 0;
	int width = 0, files = cJSON_GetArraySize(changes);
	bool coloured = wants_colour();
	const cJSON *change;

	cJSON_ArrayForEach(change, changes) {
		AUTO(free) char *path = shown_path(change);

		width = MAX(width, (int)MIN(strlen(path), STAT_NAME_MAX));
		most = MAX(most, number_of(change, "added") + number_of(change, "removed"));
	}
	cJSON_ArrayForEach(change, changes) {
		AUTO(free) char *path = shown_path(change);
		int64_t plus = number_of(change, "added"), minus = number_of(change, "removed");

		printf(" %-*s | ", width, path);
		if (json_get(change, "binary"))
			fputs("  Bin", stdout);
		else
			printf("%5lld%s", (long long)(plus + minus), plus + minus ? " " : "");
		print_bar('+', plus, most, coloured ? GREEN : NULL);
		print_bar('-', minus, most, coloured ? RED : NULL);
		putchar('\n');
		added += plus;
		removed += minus;
	}
	if (files)
		printf(" %d changed, %lld lines added, %lld removed\n", files, (long long)added,
		       (long long)removed);
}

static bool print_summary(const struct client *client, const struct args *args, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	json_add_int(body, "maxPatchBytes", 0);

	AUTO(cJSON_Delete) cJSON *diff =
		review_request_list(client, args, "/esq/v1/diff", body, err);

	if (diff && args_flag(args, "json")) {
		print_json(diff);
	} else if (diff) {
		(args_flag(args, "stat") ? print_stat : print_names)(json_get(diff, "changes"));
		fflush(stdout);
		note_what_else(diff, false);
	}
	return diff;
}

static int diff_run(const struct args *args, struct err *err)
{
	int summaries =
		args_flag(args, "stat") + args_flag(args, "name-status") + args_flag(args, "json");

	if (summaries > 1)
		return status_of(err_set(err, ERR_USAGE,
					 "give only one of --stat, --name-status and --json"));

	AUTO(client_free) struct client *client = review_client(args, err);

	return status_of(client && (summaries ? print_summary(client, args, err)
					      : print_patch(client, args, true, err)));
}

const struct command cmd_diff = {
	.name = "diff",
	.operands = "[NAME] [-- PATH...]",
	.max_operands = 1,
	.takes_rest = true,
	.summary = "Show what the guest has changed in a --mount-cow folder",
	.description =
		"On a terminal it has colour, goes through PAGER, and only counts the files that\n"
		"git ignores. Anywhere else it is a whole patch for `git apply`. A PATH may be a\n"
		"glob, or an exclusion such as ':!vendor'. A stopped sandbox is started.",
	.options =
		(const struct opt[]){
			{ "stat", 0, NULL, "Count the changed lines of each file" },
			{ "name-status", 0, NULL, "Only name the files, after A, D, M or T" },
			SHOW_IGNORED_OPTION,
			MOUNT_CHOICE_OPTION,
			JSON_OPTION,
			{ 0 },
		},
	.run = diff_run,
};
