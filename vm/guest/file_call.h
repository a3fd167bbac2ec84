/* A call on the guest's files and its reply, as they cross to the agent and back. No I/O. */
#ifndef ESQ_VM_GUEST_FILE_CALL_H
#define ESQ_VM_GUEST_FILE_CALL_H

#include "mux/file_calls.h"
#include "mux/record.h"
#include "util/err.h"

struct file_call {
	enum file_op op;
	unsigned flags; /* of enum file_flag */
	const char *path; /* absolute, with no . or .. and no spare slash */
	const char *destination; /* FILE_COPY */
	const void *data; /* FILE_WRITE: at most FILE_MAX_BYTES */
	size_t len;
	uint64_t max_depth, max_directories, max_entries; /* FILE_WALK */
};

/* Zero is an empty one. Names, paths and messages are the guest's bytes, and may not be UTF-8. */
struct file_reply {
	struct buf data; /* FILE_READ: the content. FILE_RESOLVE: the path */
	enum file_kind kind; /* FILE_STAT, with the next two */
	int64_t size, modified_ms;
	struct strlist entries; /* FILE_LIST: names. FILE_WALK: paths */
	struct buf kinds; /* a byte of enum file_kind for each entry */
	struct strlist problems; /* FILE_WALK: paths and messages in turn */
	bool truncated;
};

void file_call_encode(struct buf *out, const struct file_call *call);

/* How the message of the call's failure starts, such as "cannot read /a". The caller frees it. */
char *file_call_context(const struct file_call *call);

/*
 * Fills a zeroed reply, which must be released even after a failure. A call that the guest refused
 * fails with Linux's error number in sys_errno.
 */
bool file_reply_decode(struct file_reply *reply, const struct record *record, struct err *err);
void file_reply_release(struct file_reply *reply);
#define auto_file_reply_release file_reply_release

/* Linux's numbers, whatever the host is. */
enum guest_errno {
	GUEST_EPERM = 1,
	GUEST_ENOENT = 2,
	GUEST_EBADF = 9,
	GUEST_ENOMEM = 12,
	GUEST_EACCES = 13,
	GUEST_EEXIST = 17,
	GUEST_EINVAL = 22,
	GUEST_EMFILE = 24,
	GUEST_EFBIG = 27,
};

/* Such as "ENOENT"; "EIO" for a number that no file call is known to give. */
const char *guest_errno_name(int number);

/* Sets sys_errno, and the kind that goes with it. Returns false, like the err_* calls. */
bool err_guest(struct err *err, int number, const char *format, ...) PRINTF(3, 4);

#endif
