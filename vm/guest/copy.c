#include "vm/guest/copy.h"

#include <limits.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/guest/host_path.h"

#define COMPLAINT_MAX 900

struct copy {
	const struct copy_spec *spec;
	struct tree_top host_side;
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

static bool start_task(struct copy *copy, struct vm *vm, const char *const *argv)
{
	const struct process_spec spec = {
		.argv = argv,
		.cwd = "/",
		.pipe_stdin = copy->spec->to_guest,
		.task = true,
	};

	copy->task = vm_spawn(vm, &spec, copy->err);
	return copy->task;
}

static char *guest_path(const struct vm *vm, const char *path)
{
	if (*path == '/')
		return xstrdup(path);
	return path_join(vm_info(vm)->default_cwd, *path ? path : ".");
}

static bool copy_in(struct copy *copy, struct vm *vm, struct tree_counts *counts)
{
	const char *source = copy->spec->source;
	AUTO(free) char *destination = guest_path(vm, copy->spec->destination);

	if (!start_task(copy, vm, STRINGS("receive-tree", source, destination)))
		return false;

	bool sent = tree_send(copy->host_side, copy->spec->filter, write_to_guest, copy, counts,
			      &copy->host_failure);

	if (!sent && !copy->host_failure.len)
		return false;

	/* After our own failure too, so that the guest removes its unfinished file. */
	process_end_stdin(copy->task);

	bool written = run_to_end(copy);

	return sent ? written : fail_with(copy->err, "", &copy->host_failure);
}

static bool copy_out(struct copy *copy, struct vm *vm, struct tree_counts *counts)
{
	copy->host_side.may_fold = true;

	AUTO(free) char *source = guest_path(vm, copy->spec->source);
	AUTO(tree_writer_free) struct tree_writer *writer =
		tree_writer_new(source, copy->host_side, &copy->host_failure);

	copy->writer = writer;
	if (writer && !(start_task(copy, vm, STRINGS("send-tree", source)) && run_to_end(copy)))
		return false;
	return (writer && tree_writer_finish(writer, counts)) ||
	       fail_with(copy->err, "", &copy->host_failure);
}

/*
 * The copy then works from a descriptor, so a link that the guest sets later leads it nowhere. A
 * destination that is no directory keeps its last name, since a link there is never written to.
 */
static char *find_host_side(struct mounts *mounts, const char *path, bool is_source, int *dir,
			    struct err *err)
{
	AUTO(free) char *real = host_path_resolve(mounts, path, err);

	if (!real)
		return NULL;
	bool is_whole = path_is_directory(real);
	AUTO(free) char *named = is_source ? xstrdup(real) : path_absolute(path, err);
	AUTO(free) char *parent = named ? path_parent(named) : NULL;
	AUTO(free) char *folder = is_whole ? xstrdup(real)
				  : parent ? host_path_resolve(mounts, parent, err)
					   : NULL;

	if (folder && (*dir = host_path_open_dir(folder)) < 0)
		err_sys(err, errno, "cannot reach %s", path);
	return *dir < 0 ? NULL : xstrdup(is_whole || !named ? "." : path_name(named));
}

bool sandbox_copy(struct vm *vm, const struct copy_spec *spec, struct tree_counts *counts,
		  struct err *err)
{
	const char *on_host = spec->to_guest ? spec->source : spec->destination;
	const char *missing = spec->to_guest ? NULL : tree_missing_parents(on_host);
	AUTO(free) char *found =
		missing ? xstrndup(on_host, (size_t)(missing - on_host)) : xstrdup(on_host);
	AUTO(close) int dir = -1;
	AUTO(free) char *name = find_host_side(vm_mounts(vm), found, spec->to_guest, &dir, err);
	struct copy copy = { spec, { on_host, dir, name, missing }, .err = err };

	if (name && missing && !streq(name, "."))
		return err_sys(err, ENOTDIR, "cannot reach %s", on_host);

	bool copied = name && (spec->to_guest ? copy_in : copy_out)(&copy, vm, counts);

	process_free(copy.task);
	buf_release(&copy.host_failure);
	buf_release(&copy.guest_failure);
	return copied;
}
