/*
 * Calls on a guest's files, carried out by its agent, so that they work in any image. They run as
 * its commands' user and see what those see. They do not count as commands.
 */
#ifndef ESQ_VM_GUEST_FILES_H
#define ESQ_VM_GUEST_FILES_H

#include "vm/guest/file_call.h"
#include "vm/vm.h"

/* Blocks for one call. Any thread may call. Release the zeroed reply even after a failure. */
bool sandbox_file_call(struct vm *vm, const struct file_call *call, struct file_reply *reply,
		       struct err *err);

/*
 * A line of calls, which run one at a time and are answered in order, each exactly once. For one
 * thread, and used like a struct process: poll, then take replies.
 */
struct guest_files;

struct guest_files *guest_files_new(struct vm *vm);
void guest_files_free(struct guest_files *files);
DEFINE_AUTO(guest_files_free, struct guest_files *)

/* Queues without a limit: stop while guest_files_full. */
void guest_files_send(struct guest_files *files, const struct file_call *call);
bool guest_files_full(const struct guest_files *files);

enum file_outcome {
	FILE_WAITING,
	FILE_DONE,
	FILE_FAILED,
};

/* The oldest call's outcome. Call it after every poll, even with no call outstanding. */
enum file_outcome guest_files_next(struct guest_files *files, struct file_reply *reply,
				   struct err *err);

/* Fills PROCESS_POLL_FDS entries and returns a deadline, once guest_files_next has had to wait. */
int64_t guest_files_poll_setup(struct guest_files *files, struct pollfd *fds);

#endif
