#include "vm/copy.h"

#include <limits.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/mounts.h"

#define COMPLAINT_MAX 900
#define LINKS_MAX 40

struct copy {
	const struct copy_spec *spec;
	struct process *task;
	struct tree_writer *writer; /* NULL on the way to the guest */
	struct buf host_failure, guest_failure;
	bool ended;
	struct err *err;
};

static bool fail_with(struct err *err, const char *where, const struct buf *failure)
{
	AUTO(buf_release) struct buf line = { 0 };

	text_add_one_line(&line, failure->len ? failure->data : "the copy was cut short");
	return err_set(err, ERR_FAILED, "%s%s", where, buf_str(&line));
}

static bool take_event(struct copy *copy, const struct process_event *event)
{
	struct buf *complaint = &copy->guest_failure;

	switch (event->type) {
	case PROCESS_STDOUT:
		return !copy->writer || tree_writer_feed(copy->writer, event->data, event->len) ||
		       fail_with(copy->err, "", &copy->host_failure);
	case PROCESS_STDERR:
		buf_add(complaint, event->data, MIN(event->len, COMPLAINT_MAX - complaint->len));
		return true;
	case PROCESS_EXITED:
		copy->ended = true;
		return event->result.exit_code == 0 ||
		       fail_with(copy->err, "in the guest: ", complaint);
	case PROCESS_FAILED:
		*copy->err = *event->error;
		return false;
	default:
		return true;
	}
}

/* Takes one event, or waits for one or for what else is wanted. */
static bool step(struct copy *copy, unsigned wants)
{
	struct process_event event;

	if (process_next(copy->task, wants, &event))
		return take_event(copy, &event);
	return process_wait(copy->task, wants, copy->spec->hangup_fd, copy->err);
}

static bool write_to_guest(const void *data, size_t len, void *context)
{
	struct copy *copy = context;
	struct process_event event;

	for (size_t done = 0; done < len;) {
		if (copy->ended)
			return err_set(copy->err, ERR_FAILED, "the guest stopped reading early");
		done += process_write(copy->task, (const char *)data + done, len - done);
		if (done < len && !step(copy, WANT_OUTPUT | WANT_STDIN_ROOM))
			return false;
	}

	/* Once the guest has given up, its input swallows everything. */
	return copy->ended || !process_next(copy->task, WANT_OUTPUT, &event) ||
	       take_event(copy, &event);
}

static bool run_to_end(struct copy *copy)
{
	while (!copy->ended)
		if (!step(copy, WANT_OUTPUT))
			return false;
	return true;
}

static bool start_task(struct copy *copy, struct sandbox *sandbox, const char *const *argv)
{
	const struct process_spec spec = {
		.argv = argv,
		.cwd = "/",
		.pipe_stdin = copy->spec->to_guest,
		.task = true,
	};

	copy->task = sandbox_spawn(sandbox, &spec, copy->err);
	return copy->task;
}

static char *guest_path(const struct sandbox *sandbox, const char *path)
{
	if (*path == '/')
		return xstrdup(path);
	return path_join(sandbox_info(sandbox)->default_cwd, *path ? path : ".");
}

static bool copy_in(struct copy *copy, struct sandbox *sandbox, struct tree_counts *counts)
{
	const char *source = copy->spec->source;
	AUTO(free) char *destination = guest_path(sandbox, copy->spec->destination);

	if (!start_task(copy, sandbox, STRINGS("receive-tree", source, destination)))
		return false;

	bool sent = tree_send(source, write_to_guest, copy, counts, &copy->host_failure);

	if (!sent && !copy->host_failure.len)
		return false;

	/* After our own failure too, so that the guest removes its unfinished file. */
	process_end_stdin(copy->task);

	bool written = run_to_end(copy);

	return sent ? written : fail_with(copy->err, "", &copy->host_failure);
}

static bool copy_out(struct copy *copy, struct sandbox *sandbox, struct tree_counts *counts)
{
	AUTO(free) char *source = guest_path(sandbox, copy->spec->source);
	AUTO(tree_writer_free) struct tree_writer *writer =
		tree_writer_new(source, copy->spec->destination, &copy->host_failure);

	copy->writer = writer;
	if (writer &&
	    !(start_task(copy, sandbox, STRINGS("send-tree", source)) && run_to_end(copy)))
		return false;
	return (writer && tree_writer_finish(writer, counts)) ||
	       fail_with(copy->err, "", &copy->host_failure);
}

static bool check_links(struct mounts *mounts, const char *path, int *links_left, struct err *err);

static bool check_link(struct mounts *mounts, const char *path, int *links_left, struct err *err)
{
	char target[PATH_MAX] = "";

	if (readlink(path, target, sizeof(target) - 1) < 0)
		return true;

	AUTO(free) char *real = realpath(path, NULL);

	if (!real || mounts_exposure(mounts, real) == EXPOSED_TO_WRITE)
		return true;
	if (mounts_exposure(mounts, path) == EXPOSED_TO_WRITE) {
		err_set(err, ERR_INVALID, "cannot copy through %s: the guest can set that symlink",
			path);
		return err_hint(err, "look where it leads, and give that path if you mean it");
	}
	if (!(*links_left)--)
		return err_sys(err, ELOOP, "cannot copy through %s", path);

	AUTO(free) char *parent = path_parent(path);
	AUTO(free) char *next = *target == '/' ? xstrdup(target) : path_join(parent, target);

	return check_links(mounts, next, links_left, err);
}

/* A symlink in a writable mount must not take the copy to files that the guest cannot reach. */
static bool check_links(struct mounts *mounts, const char *path, int *links_left, struct err *err)
{
	for (size_t len = 0; path[len];) {
		len += 1 + strcspn(path + len + 1, "/");

		AUTO(free) char *start = xstrndup(path, len);

		if (!check_link(mounts, start, links_left, err))
			return false;
	}
	return true;
}

bool sandbox_copy(struct sandbox *sandbox, const struct copy_spec *spec, struct tree_counts *counts,
		  struct err *err)
{
	const char *on_host = spec->to_guest ? spec->source : spec->destination;

	if (!check_links(sandbox_mounts(sandbox), on_host, &(int){ LINKS_MAX }, err))
		return false;

	struct copy copy = { .spec = spec, .err = err };
	bool copied = (spec->to_guest ? copy_in : copy_out)(&copy, sandbox, counts);

	process_free(copy.task);
	buf_release(&copy.host_failure);
	buf_release(&copy.guest_failure);
	return copied;
}
