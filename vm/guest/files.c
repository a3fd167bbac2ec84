#include "vm/guest/files.h"

#include "util/clock.h"
#include "util/os.h"

#define MAX_CALLS 256
#define CALL_TIMEOUT_MS 300000

struct guest_files {
	struct vm *vm;
	struct process *task; /* started for the first call, and again if it was killed */
	struct buf unsent, received;
	struct strlist contexts; /* one for each unanswered call, oldest first */
	size_t doomed; /* how many of those were lost with a task */
	struct err loss;
	int64_t deadline;
};

struct guest_files *guest_files_new(struct vm *vm)
{
	struct guest_files *files = xcalloc(1, sizeof(*files));

	files->vm = vm;
	return files;
}

/* The caller has filled files->loss. */
static void drop_task(struct guest_files *files)
{
	process_free(take_ptr(&files->task));
	buf_release(&files->unsent);
	buf_release(&files->received);
	files->doomed = files->contexts.count;
}

void guest_files_free(struct guest_files *files)
{
	if (!files)
		return;
	drop_task(files);
	strlist_release(&files->contexts);
	free(files);
}

void guest_files_send(struct guest_files *files, const struct file_call *call)
{
	const struct process_spec spec = {
		.argv = STRINGS(FILES_TASK),
		.cwd = "/",
		.user = vm_info(files->vm)->image->user,
		.pipe_stdin = true,
		.task = true,
	};

	if (!files->contexts.count)
		files->deadline = now_ms() + CALL_TIMEOUT_MS;
	strlist_add_owned(&files->contexts, file_call_context(call));
	file_call_encode(&files->unsent, call);

	/* Either way the guest first learns of all that the host has written to its mounts. */
	if (files->task ? !vm_sync_mounts(files->vm, &files->loss)
			: !(files->task = vm_spawn(files->vm, &spec, &files->loss)))
		drop_task(files);
}

bool guest_files_full(const struct guest_files *files)
{
	return files->contexts.count >= MAX_CALLS || files->unsent.len >= FILE_MAX_BYTES;
}

static bool lose_task(struct guest_files *files, enum err_kind kind, const char *why)
{
	err_set(&files->loss, kind, "%s", why);
	drop_task(files);
	return false;
}

/* False if there is nothing more for now. */
static bool receive_more(struct guest_files *files)
{
	struct process_event event;

	if (!process_next(files->task, WANT_OUTPUT, &event)) {
		if (files->contexts.count && now_ms() >= files->deadline)
			lose_task(files, ERR_TIMEOUT, "the guest did not answer in time");
		return false;
	}
	if (event.type == PROCESS_FAILED)
		return lose_task(files, event.error->code, event.error->message);
	if (event.type == PROCESS_EXITED || event.type == PROCESS_STDERR)
		return lose_task(files, ERR_FAILED, "the guest's file service was ended");
	if (event.type == PROCESS_STDOUT)
		buf_add(&files->received, event.data, event.len);
	return true;
}

static bool receive_record(struct guest_files *files, struct record *record)
{
	struct buf *received = &files->received;

	if (files->unsent.len)
		buf_consume(&files->unsent,
			    process_write(files->task, files->unsent.data, files->unsent.len));
	do {
		enum parse parsed =
			record_parse(received->data, received->len, FILE_MAX_RECORD, record);

		if (parsed == PARSE_BAD || (received->len && !files->contexts.count))
			return lose_task(files, ERR_FAILED, "the guest's agent broke the protocol");
		if (parsed == PARSE_OK)
			return true;
	} while (receive_more(files));
	return false;
}

enum file_outcome guest_files_next(struct guest_files *files, struct file_reply *reply,
				   struct err *err)
{
	struct record record;
	bool done = false;

	if (!files->doomed && files->task && receive_record(files, &record)) {
		done = file_reply_decode(reply, &record, err);
		buf_consume(&files->received, RECORD_HEADER_SIZE + record.size);
	} else if (files->doomed) {
		files->doomed--;
		*err = files->loss;
	} else {
		return FILE_WAITING;
	}
	if (!done)
		err_wrap(err, "%s", files->contexts.items[0]);
	strlist_remove(&files->contexts, 0);
	files->deadline = now_ms() + CALL_TIMEOUT_MS;
	return done ? FILE_DONE : FILE_FAILED;
}

int64_t guest_files_poll_setup(struct guest_files *files, struct pollfd *fds)
{
	unsigned wants = WANT_OUTPUT | (files->unsent.len ? WANT_STDIN_ROOM : 0);
	int64_t deadline = NO_DEADLINE;

	for (int i = 0; i < PROCESS_POLL_FDS; i++)
		fds[i] = (struct pollfd){ .fd = -1 };
	if (files->task)
		deadline = process_poll_setup(files->task, wants, fds);
	return files->contexts.count ? MIN(deadline, files->deadline) : deadline;
}

bool sandbox_file_call(struct vm *vm, const struct file_call *call, struct file_reply *reply,
		       struct err *err)
{
	AUTO(guest_files_free) struct guest_files *files = guest_files_new(vm);
	struct pollfd fds[PROCESS_POLL_FDS];
	enum file_outcome outcome;

	guest_files_send(files, call);
	while ((outcome = guest_files_next(files, reply, err)) == FILE_WAITING)
		os_poll(fds, ARRAY_SIZE(fds), ms_until(guest_files_poll_setup(files, fds)));
	return outcome == FILE_DONE;
}
