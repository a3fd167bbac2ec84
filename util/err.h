/*
 * Errors. A failing function fills the caller's struct err and returns false, NULL or -1.
 * Messages are lower case, open with what failed and have no full stop. The err_* calls return
 * false. Zero is no error, and nothing needs releasing.
 */
#ifndef ESQ_UTIL_ERR_H
#define ESQ_UTIL_ERR_H

#include "util/mem.h"

/*
 * The kind picks the exit status or the HTTP status. err_set also takes a finer code, which belongs
 * to one kind: err->code then has it, and err->kind that kind. docs/errors.md lists their names.
 */
enum err_kind {
	ERR_NONE,
	ERR_FAILED,
	ERR_USAGE, /* bad command-line syntax */
	ERR_INVALID, /* a bad value or file */
	ERR_NOT_FOUND,
	ERR_CONFLICT,
	ERR_BUSY, /* a limit on concurrent work is reached */
	ERR_TIMEOUT,

	/* The finer codes. */
	ERR_DISK_FULL,
	ERR_GUEST_LOST,
	ERR_INTERRUPTED,
	ERR_NEEDS_APPROVAL,
	ERR_FORBIDDEN,
	ERR_NO_SUCH_SANDBOX,
	ERR_NO_SUCH_CHECKPOINT,
	ERR_NO_SUCH_IMAGE,
	ERR_NAME_TAKEN,
	ERR_RUNNING,
	ERR_NOT_RUNNING,
	ERR_PORT_IN_USE,
	ERR_HOST_CHANGED,
};

struct err {
	enum err_kind kind;
	enum err_kind code; /* counts only while it belongs to the kind */
	int sys_errno; /* 0 unless a system call is the cause */
	char message[1024];
	char hint[512]; /* the next step, or empty */
	char detail[2048]; /* lines of evidence, such as the end of the guest console, or empty */
};

bool err_set(struct err *err, enum err_kind kind, const char *format, ...) PRINTF(3, 4);

/* Changes the kind or code, and keeps the texts. */
bool err_classify(struct err *err, enum err_kind code);

/* The stable name by which programs know the error, such as "name_taken". */
const char *err_code_name(const struct err *err);

/* ERR_NONE if no code has that name. Accepts NULL. */
enum err_kind err_code_named(const char *name);

/* Appends ": " and the text of sys_errno. A full disk and a port in use get their codes. */
bool err_sys(struct err *err, int sys_errno, const char *format, ...) PRINTF(3, 4);

/* Puts context and ": " before the message. */
bool err_wrap(struct err *err, const char *format, ...) PRINTF(2, 3);

bool err_hint(struct err *err, const char *format, ...) PRINTF(2, 3);

/* Keeps the last lines of untrusted text that fit, made safe for a terminal. */
bool err_detail(struct err *err, const char *text, size_t len);

#endif
