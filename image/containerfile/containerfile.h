/* A reader of Containerfiles: FROM, ARG, ENV, USER, WORKDIR, SHELL, RUN and COPY. */
#ifndef ESQ_IMAGE_CONTAINERFILE_CONTAINERFILE_H
#define ESQ_IMAGE_CONTAINERFILE_CONTAINERFILE_H

#include "util/err.h"
#include "util/strlist.h"

#define CONTAINERFILE_MAX_BYTES MIB
#define CONTAINERFILE_MAX_INSTRUCTIONS 1000

enum instruction_kind {
	INSTRUCTION_FROM,
	INSTRUCTION_ARG,
	INSTRUCTION_ENV,
	INSTRUCTION_USER,
	INSTRUCTION_WORKDIR,
	INSTRUCTION_SHELL,
	INSTRUCTION_RUN,
	INSTRUCTION_COPY,
};

/* Quotes and variables are still as written. */
struct instruction {
	enum instruction_kind kind;
	const char *keyword;
	const char *file;
	unsigned line;
	char *chown, *chmod; /* COPY's flags, or NULL */
	char *text; /* all that follows the flags */
	struct strlist items; /* the same, if it is a JSON array */
};

/* Zero is an empty one. */
struct containerfile {
	struct instruction *instructions;
	size_t count;
};

/*
 * Appends the instructions of a text with LF line ends. file is borrowed. An error is ERR_INVALID
 * and starts with the file and the line.
 */
bool containerfile_parse(struct containerfile *out, const char *text, size_t len, const char *file,
			 struct err *err);
bool containerfile_read(struct containerfile *out, const char *file, struct err *err);
void containerfile_release(struct containerfile *containerfile);
#define auto_containerfile_release containerfile_release

/* Puts the file and the line before the message. */
bool instruction_blame(const struct instruction *instruction, struct err *err);

#endif
