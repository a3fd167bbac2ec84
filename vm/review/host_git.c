#include "vm/review/host_git.h"

#include <fnmatch.h>
#include <signal.h>

#include "util/child.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"

#define READ_SIZE (64 * KIB)

/* A hook or a monitor may call a script in the folder, which the guest may have written. */
static const char *const settings[] = {
	"-c", "core.hooksPath=/dev/null",     "-c", "core.fsmonitor=false",
	"-c", "safe.bareRepository=explicit", NULL,
};

struct descriptors {
	int items[STDERR_FILENO + 1 + GIT_CALL_FILES];
	size_t count;
};

static void auto_descriptors_close(struct descriptors *fds)
{
	for (size_t i = 0; i < fds->count; i++)
		close_fd(&fds->items[i]);
}

static bool add_file(struct descriptors *fds, struct bytes content)
{
	int fd = fds->items[fds->count++] = os_memory_file();

	return fd >= 0 && pwrite_all(fd, content.data, content.len, 0);
}

static bool open_descriptors(struct descriptors *fds, const struct git_call *call, int *reader)
{
	int ends[2];

	if (!add_file(fds, call->input) || !os_pipe(ends))
		return false;
	*reader = ends[0];
	fds->items[fds->count++] = ends[1];
	if (!add_file(fds, (struct bytes){ "" }))
		return false;
	for (size_t i = 0; i < GIT_CALL_FILES && call->files[i].data; i++)
		if (!add_file(fds, call->files[i]))
			return false;
	return true;
}

/* The owner may have been started from a hook, whose variables name another repository. */
static void fill_environment(struct strlist *env)
{
	for (char **each = environ; *each; each++)
		if (!skip_prefix(*each, "GIT_") || skip_prefix(*each, "GIT_CONFIG_") ||
		    skip_prefix(*each, "GIT_AUTHOR_") || skip_prefix(*each, "GIT_COMMITTER_") ||
		    skip_prefix(*each, "GIT_CEILING_") || skip_prefix(*each, "GIT_EXEC_PATH="))
			strlist_add(env, *each);
	strlist_add(env, "GIT_NO_LAZY_FETCH=1");
}

/* These may call a script in the folder too. A file that needs a merge driver does not merge. */
static bool turn_off_drivers(const char *dir, struct strlist *argv, struct strlist *env,
			     struct err *err)
{
	AUTO(strlist_release) struct strlist keys = { 0 };
	const struct git_call list = { STRINGS("config", "--list", "--name-only", "-z") };

	if (!host_git_names(dir, &list, &keys, err))
		return false;
	strlist_put_env(env, "ESQ_GIT_EMPTY=");
	strlist_put_env(env, "ESQ_GIT_FALSE=false");
	for (size_t i = 0; i < keys.count; i++) {
		const char *key = keys.items[i];
		bool merges = fnmatch("merge.*.driver", key, 0) == 0;

		if (!merges && fnmatch("filter.*.*", key, 0) != 0)
			continue;

		/* Only the newer option takes a key with an equals sign. */
		if (strchr(key, '=')) {
			strlist_printf(argv, "--config-env=%s=ESQ_GIT_%s", key,
				       merges ? "FALSE" : "EMPTY");
		} else {
			strlist_add(argv, "-c");
			strlist_printf(argv, "%s=%s", key, merges ? "false" : "");
		}
	}
	return true;
}

static pid_t start(const char *dir, const struct git_call *call, const struct descriptors *fds,
		   struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };
	AUTO(strlist_release) struct strlist env = { 0 };

	strlist_add_all(&argv, STRINGS("git", "-C", dir));
	strlist_add_all(&argv, settings);
	fill_environment(&env);
	if (call->no_drivers && !turn_off_drivers(dir, &argv, &env, err))
		return -1;
	strlist_add_all(&argv, call->args);
	return child_start(&(struct child_spec){ .argv = strlist_vector(&argv),
						 .env = strlist_vector(&env),
						 .fds = fds->items,
						 .fd_count = fds->count },
			   err);
}

static bool read_up_to(int fd, size_t max, struct buf *out)
{
	ssize_t len = 0;

	while (out->len <= max && (len = read_full(fd, buf_reserve(out, READ_SIZE), READ_SIZE)) > 0)
		buf_commit(out, (size_t)len);
	return len == 0;
}

bool host_git(const char *dir, const struct git_call *call, struct buf *output, struct err *err)
{
	AUTO(descriptors_close) struct descriptors fds = { 0 };
	AUTO(buf_release) struct buf out = { 0 };
	AUTO(close) int reader = -1;

	if (!open_descriptors(&fds, call, &reader))
		return err_sys(err, errno, "cannot run git");

	pid_t pid = start(dir, call, &fds, err);

	if (pid < 0)
		return false;
	close_fd(&fds.items[STDOUT_FILENO]);
	if (!read_up_to(reader, call->max_output ? call->max_output : MIB, &out)) {
		kill(pid, SIGKILL);
		child_wait(pid);
		return err_set(err, ERR_FAILED, "git %s printed too much", call->args[0]);
	}
	if (child_wait(pid) == 0) {
		if (output)
			buf_add(output, buf_str(&out), out.len);
		return true;
	}

	char said[sizeof(err->detail)];
	ssize_t len = pread(fds.items[STDERR_FILENO], said, sizeof(said), 0);

	err_set(err, ERR_FAILED, "git %s failed", call->args[0]);
	return err_detail(err, said, len > 0 ? (size_t)len : 0);
}

char *host_git_line(const char *dir, const char *const *args, struct err *err)
{
	AUTO(buf_release) struct buf out = { 0 };

	return host_git(dir, &(struct git_call){ args }, &out, err)
		       ? xstrndup(buf_str(&out), strcspn(buf_str(&out), "\n"))
		       : NULL;
}

bool host_git_fields(const char *dir, const struct git_call *call, struct strlist *fields,
		     struct err *err)
{
	AUTO(buf_release) struct buf out = { 0 };

	if (!host_git(dir, call, &out, err))
		return false;
	for (size_t at = 0; at < out.len; at += strlen(out.data + at) + 1)
		strlist_add(fields, out.data + at);
	return true;
}

bool host_git_names(const char *dir, const struct git_call *call, struct strlist *names,
		    struct err *err)
{
	if (!host_git_fields(dir, call, names, err))
		return false;
	strlist_sort_unique(names);
	return true;
}
